# Refuses an image without a version.
load("containers.star", "containers")

for resource in ctx.resource_list["items"]:
    for index, container in enumerate(containers(resource)):
        if ":" not in container["image"] or container["image"].endswith(":latest"):
            report(
                "%s is not pinned to a version" % container["image"],
                resource = resource,
                field = "spec.template.spec.containers[%d].image" % index,
            )
