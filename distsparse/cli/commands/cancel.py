"""`distsparse cancel`."""


def cancel(output: str, /) -> None:
    """Stop a job. Its finished work is kept, and its command resumes it.

    Parameters
    ----------
    output
        The job's output.
    """
    from distsparse.jobs.runtime.control import cancel_job

    status = cancel_job(output)
    print(f"{status['output']}: {status['state']}")
