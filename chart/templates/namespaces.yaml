{{- range .Values.functionNamespaces }}
{{- if eq . $.Release.Namespace }}
{{- fail "functions cannot share the platform's namespace, where they could read its passwords" }}
{{- end }}
{{- if not (lookup "v1" "Namespace" "" .) }}
---
apiVersion: v1
kind: Namespace
metadata:
  name: {{ . | quote }}
  annotations:
    openfaas: "1"
    helm.sh/resource-policy: keep
{{- end }}
{{- end }}
