{{- if not .Values.passwordSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  name: basic-auth
  namespace: {{ .Release.Namespace }}
data:
  basic-auth-user: {{ b64enc "admin" }}
  basic-auth-password: {{ include "funi.password" (list .Release.Namespace "basic-auth" "basic-auth-password") | quote }}
{{- end }}
{{- if not (or .Values.nats.url .Values.nats.loginSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: nats-auth
  namespace: {{ .Release.Namespace }}
data:
  user: {{ b64enc "funi" }}
  password: {{ include "funi.password" (list .Release.Namespace "nats-auth" "password") | quote }}
{{- end }}
