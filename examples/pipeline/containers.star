def containers(resource):
    """The containers of a workload; none for any other resource."""
    return resource.get("spec", {}).get("template", {}).get("spec", {}).get("containers", [])
