# Needs the Secret ldgpu-provider, with a provider ticket under the key "ticket".
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: ldgpu-provider
spec:
  selector:
    matchLabels: {app: ldgpu-provider}
  template:
    metadata:
      labels: {app: ldgpu-provider}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      # Running sessions get this long to finish.
      terminationGracePeriodSeconds: 3600
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: provider
          image: ldgpu:latest
          args: [provide, "--name=$(NODE)"]
          env:
            - name: NODE
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            - {name: LDGPU_TICKET_FILE, value: /run/ldgpu/ticket}
            - {name: LDGPU_LOG_FORMAT, value: json}
          resources:
            limits: {nvidia.com/gpu: 1}
          volumeMounts:
            - {name: ticket, mountPath: /run/ldgpu, readOnly: true}
            - {name: scratch, mountPath: /var/lib/ldgpu}
            - {name: scratch, mountPath: /tmp, subPath: tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: ticket
          secret: {secretName: ldgpu-provider}
        - name: scratch
          emptyDir: {}
