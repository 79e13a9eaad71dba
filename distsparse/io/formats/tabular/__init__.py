"""The formats of tables. All of them get the roles of their columns from `tables.roles`."""
