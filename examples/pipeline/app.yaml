# The shop's front end.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector:
    matchLabels: {app: web}

  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        # Serves the files of the ConfigMap below.
        - name: nginx
          image: nginx:1.25 # kpt-set: nginx:${tag}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: pages
data:
  index.html: # include-file: index.html
