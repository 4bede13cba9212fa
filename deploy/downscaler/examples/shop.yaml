# Try it with no cluster: downscaler explain -f deploy/downscaler/examples/shop.yaml --week
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    downscaler/uptime: Mon-Fri 07:30-20:00 Europe/Berlin
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations:
    # One replica stays up at night.
    downscaler/downscale-replicas: "1"
spec:
  replicas: 3
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - {name: web, image: nginx}
