apiVersion: v1
kind: ServiceAccount
metadata:
  name: app
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: app-dmutex
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: app-dmutex
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: app-dmutex}
subjects:
  - {kind: ServiceAccount, name: app}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
spec:
  replicas: 3 # leave this out under an autoscaler
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      serviceAccountName: app
      terminationGracePeriodSeconds: 30
      containers:
        - name: app
          image: example.com/app:1
          ports:
            - {name: http, containerPort: 8080}
            - {name: dmutex, containerPort: 7000}
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: DMUTEX_ADVERTISE
              value: "[$(POD_IP)]:7000" # the brackets suit IPv4 and IPv6
            - name: DMUTEX_SECRET
              valueFrom:
                secretKeyRef: {name: app-dmutex, key: secret}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5} # requests still arrive until every proxy has heard that the pod is going
