# Teaches Argo CD the health of both kinds of Function:
#   kubectl patch configmap argocd-cm -n argocd --type merge --patch-file chart/argocd-health.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.openfaas.com_Function: &check |
    local status = obj.status or {}
    local waiting = {status = "Progressing", message = "Waiting for the operator"}
    if status.observedGeneration ~= obj.metadata.generation then
      return waiting
    end
    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready, healthy = conditions.Ready or {}, conditions.Healthy or {}
    if ready.status == "False" then
      return {status = "Degraded", message = ready.message}
    elseif ready.status ~= "True" then
      return waiting
    elseif conditions.Degraded ~= nil then
      return {status = "Degraded", message = conditions.Degraded.message}
    elseif healthy.status == "True" then
      return {status = "Healthy", message = healthy.message}
    elseif status.replicas == 0 then
      return {status = "Suspended", message = healthy.message}
    end
    return {status = "Progressing", message = healthy.message}
  resource.customizations.health.core.openfunction.io_Function: *check
