# Needs the Secret ldgpu-client, with a client ticket under the key "ticket". It asks for no GPU.
apiVersion: batch/v1
kind: Job
metadata:
  name: ldgpu-clinfo
spec:
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: client
          image: ldgpu:latest
          args: [run, --wait, "--", clinfo]
          env:
            - name: LDGPU_TICKET
              valueFrom:
                secretKeyRef: {name: ldgpu-client, key: ticket}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
