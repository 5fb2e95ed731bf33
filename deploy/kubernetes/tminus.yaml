# Replicas on Redis. Build and push the image, set it and TMINUS_UPSTREAM below, and then:
#   kubectl create secret generic tminus --from-literal=TMINUS_REDIS=redis://:PASSWORD@redis:6379 --from-literal=TMINUS_ADMIN_TOKEN=TOKEN
#   kubectl apply -f tminus.yaml
# Clients' name server is tminus.NAMESPACE.svc:9876.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tminus
spec:
  replicas: 3
  minReadySeconds: 10 # consumers have pulled again before the next replica stops
  selector:
    matchLabels: {app.kubernetes.io/name: tminus}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tminus}
    spec:
      enableServiceLinks: false # a service named tminus would add TMINUS_ variables
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tminus}
      containers:
        - name: tminus
          image: registry.example.com/tminus:VERSION
          envFrom:
            - secretRef: {name: tminus}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            - {name: TMINUS_UPSTREAM, value: "rocketmq-namesrv:9876"}
            - {name: TMINUS_ADVERTISE, value: "tminus.$(POD_NAMESPACE).svc"}
            - {name: TMINUS_BROKER_PORTS, value: "19911-19971"}
            - {name: TMINUS_PROTOCOLS, value: "remoting,grpc,http"} # port 9876 then takes sends too
            - {name: TMINUS_ADMIN, value: "0.0.0.0:9880"}
            - {name: TMINUS_LOG_FORMAT, value: json}
          ports:
            - {name: namesrv, containerPort: 9876}
            - {name: admin, containerPort: 9880}
          startupProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 120
          # All replicas lose Redis together, and plain traffic flows without it. /readyz here would
          # take them all out of the service, so it gates only the start.
          readinessProbe:
            httpGet: {path: /healthz, port: admin}
            periodSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: admin}
            timeoutSeconds: 3
          lifecycle:
            preStop:
              sleep: {seconds: 5} # until new connections go elsewhere; Kubernetes 1.30 or later
          resources:
            requests: {cpu: 500m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: v1
kind: Service
metadata:
  name: tminus
  labels: {app.kubernetes.io/name: tminus}
spec:
  selector: {app.kubernetes.io/name: tminus}
  # Every master and slave upstream needs a pair, four apart, within TMINUS_BROKER_PORTS. These are for 16.
  ports:
    - {name: namesrv, port: 9876}
    - {name: admin, port: 9880}
    - {name: broker-1-vip, port: 19909}
    - {name: broker-1, port: 19911}
    - {name: broker-2-vip, port: 19913}
    - {name: broker-2, port: 19915}
    - {name: broker-3-vip, port: 19917}
    - {name: broker-3, port: 19919}
    - {name: broker-4-vip, port: 19921}
    - {name: broker-4, port: 19923}
    - {name: broker-5-vip, port: 19925}
    - {name: broker-5, port: 19927}
    - {name: broker-6-vip, port: 19929}
    - {name: broker-6, port: 19931}
    - {name: broker-7-vip, port: 19933}
    - {name: broker-7, port: 19935}
    - {name: broker-8-vip, port: 19937}
    - {name: broker-8, port: 19939}
    - {name: broker-9-vip, port: 19941}
    - {name: broker-9, port: 19943}
    - {name: broker-10-vip, port: 19945}
    - {name: broker-10, port: 19947}
    - {name: broker-11-vip, port: 19949}
    - {name: broker-11, port: 19951}
    - {name: broker-12-vip, port: 19953}
    - {name: broker-12, port: 19955}
    - {name: broker-13-vip, port: 19957}
    - {name: broker-13, port: 19959}
    - {name: broker-14-vip, port: 19961}
    - {name: broker-14, port: 19963}
    - {name: broker-15-vip, port: 19965}
    - {name: broker-15, port: 19967}
    - {name: broker-16-vip, port: 19969}
    - {name: broker-16, port: 19971}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tminus
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tminus}
