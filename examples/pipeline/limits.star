# Gives each container the limits that it lacks.
load("containers.star", "containers")

for resource in ctx.resource_list["items"]:
    for container in containers(resource):
        limits = container.setdefault("resources", {}).setdefault("limits", {})
        for name, amount in ctx.params["limits"].items():
            limits.setdefault(name, amount)
