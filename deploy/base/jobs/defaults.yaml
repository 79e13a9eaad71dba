apiVersion: batch/v1
kind: Job
metadata:
  name: any
spec:
  backoffLimit: 6  # Each retry resumes the job.
  podReplacementPolicy: Failed  # A pod that is still stopping holds the output's lease.
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob  # Bad input, which no retry will mend.
        onExitCodes: {operator: In, values: [2]}
  ttlSecondsAfterFinished: 604800
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          command: [distsparse]
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests: {cpu: "1", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi}
