# Merge these keys into argocd-cm:
#   kubectl patch configmap argocd-cm --namespace argocd --type merge --patch-file argocd-cm.yaml
# The scripts use neither Lua's string library nor math, so they need no useOpenLibs.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.headrace.dev_ReplicationGraph: |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation or status.conditions == nil then
      return {status = "Progressing", message = "Waiting for the operator"}
    end
    local holds = {}
    for _, condition in ipairs(status.conditions) do
      holds[condition.type] = condition.status == "True"
      if condition.type == "InSync" and (condition.status == "False" or condition.reason == "Unproved") then
        holds.difference = condition.message
      end
    end
    if holds.Stalled then
      return {status = "Degraded", message = status.message}
    elseif status.state == "Suspended" then
      return {status = "Suspended", message = status.message}
    elseif holds.Ready then
      -- Rows that a handler skipped are what Git asked for, so they are shown and degrade nothing.
      -- Nor does a table that is unproved, which no sync could mend.
      return {status = "Healthy", message = holds.difference or status.message}
    end
    return {status = "Progressing", message = status.message}

  resource.customizations.health.headrace.dev_ErrorHandler: |
    local status = obj.status or {}
    if status.observedGeneration == obj.metadata.generation then
      for _, condition in ipairs(status.conditions or {}) do
        if condition.type == "Accepted" then
          if condition.status == "True" then
            return {status = "Healthy", message = condition.message}
          elseif condition.reason == "GraphNotFound" or condition.reason == "TargetNotFound" then
            return {status = "Progressing", message = condition.message}
          end
          return {status = "Degraded", message = condition.message}
        end
      end
    end
    return {status = "Progressing", message = "Waiting for the operator"}

  resource.customizations.actions.headrace.dev_ReplicationGraph: |
    discovery.lua: |
      local stopped = obj.spec.suspend == true
      for _, target in ipairs(obj.spec.targets) do
        stopped = stopped or target.suspend == true
      end
      for _, condition in ipairs((obj.status or {}).conditions or {}) do
        stopped = stopped or condition.type == "Stalled"
      end
      local retrying = (obj.status or {}).state == "Retrying"
      return {
        suspend = {disabled = obj.spec.suspend == true, iconClass = "fa fa-fw fa-pause"},
        resume = {disabled = not (stopped or retrying), iconClass = "fa fa-fw fa-play"},
      }
    definitions:
      - name: suspend
        action.lua: |
          obj.spec.suspend = true
          return obj
      - name: resume
        action.lua: |
          local os = require("os")
          obj.spec.suspend = nil
          for _, target in ipairs(obj.spec.targets) do
            target.suspend = nil
          end
          obj.metadata.annotations = obj.metadata.annotations or {}
          -- The resource version makes the value new even within one second.
          local value = os.date("!%Y-%m-%dT%XZ") .. "/" .. obj.metadata.resourceVersion
          obj.metadata.annotations["headrace.dev/resume"] = value
          return obj
