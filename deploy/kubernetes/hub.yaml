apiVersion: v1
kind: Service
metadata:
  name: ldgpu-hub
spec:
  selector: {app: ldgpu-hub}
  ports:
    - {name: pool, port: 52428}
    - {name: metrics, port: 52429}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: ldgpu-hub
spec:
  serviceName: ldgpu-hub
  replicas: 1
  selector:
    matchLabels: {app: ldgpu-hub}
  template:
    metadata:
      labels: {app: ldgpu-hub}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hub
          image: ldgpu:latest
          args: [hub, "--advertise=ldgpu-hub:52428", "--metrics=0.0.0.0:52429"]
          env:
            - {name: LDGPU_LOG_FORMAT, value: json}
          readinessProbe:
            httpGet: {path: /health, port: 52429}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /health, port: 52429}
          volumeMounts:
            - {name: state, mountPath: /var/lib/ldgpu}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 100Mi}
