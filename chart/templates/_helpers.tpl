{{/* Takes a component's name. */}}
{{- define "funi.labels" -}}
app.kubernetes.io/name: funicular
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "funi.podSecurity" -}}
runAsNonRoot: true
runAsUser: 65532
runAsGroup: 65532
fsGroup: 65532
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "funi.containerSecurity" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{/* Takes a namespace, a Secret and a key. Gives that value, or a new one, in base64.
     NATS would read a password that starts with a digit as a number. */}}
{{- define "funi.password" -}}
{{- $secret := lookup "v1" "Secret" (index . 0) (index . 1) -}}
{{- dig "data" (index . 2) (print (randAlpha 1) (randAlphaNum 31) | b64enc) $secret -}}
{{- end }}

{{- define "funi.natsLogin" -}}
{{- $secret := .Values.nats.loginSecret | default "nats-auth" -}}
- name: NATS_USER
  valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: user}}
- name: NATS_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ $secret | quote }}, key: password}}
{{- end }}

{{- define "funi.settings" -}}
{{- $own := dict "builds" .Values.builds "starlarkImage" .Values.image "gatewayUrl" (printf "http://gateway.%s:8080" .Release.Namespace) "outputsHost" (printf "outputs.%s" .Release.Namespace) -}}
{{- merge (deepCopy .Values.functions) $own | toYaml -}}
{{- end }}
