apiVersion: v1
kind: Service
metadata:
  name: app-peers # gives each pod a name
spec:
  clusterIP: None
  publishNotReadyAddresses: true # voters must find each other before any is ready
  selector: {app: app}
  ports:
    - {name: dmutex, port: 7000}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: app
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: IfHealthyBudget # without a quorum no pod is ready, and those that run must stay
  selector:
    matchLabels: {app: app}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app-peers
  replicas: 3
  podManagementPolicy: Parallel # by default app-1 would wait for app-0, which waits for app-1
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      affinity:
        podAntiAffinity: # a required rule would leave replicas beyond the number of machines Pending
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {app: app}
      containers:
        - name: app
          image: example.com/app:1
          ports:
            - {name: http, containerPort: 8080}
            - {name: dmutex, containerPort: 7000}
          env:
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: DMUTEX_ADVERTISE
              value: $(POD).app-peers:7000
            - name: DMUTEX_VOTERS
              value: app-0.app-peers:7000,app-1.app-peers:7000,app-2.app-peers:7000
            - name: DMUTEX_SECRET
              valueFrom:
                secretKeyRef: {name: app-dmutex, key: secret}
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 2
          lifecycle:
            preStop:
              sleep: {seconds: 5} # requests still arrive until every proxy has heard that the pod is going
