"""moto's server, with the faults mended that stop the real AWS provider."""

import json

from moto import server
from moto.applicationautoscaling.responses import ApplicationAutoScalingResponse
from moto.ecs.models import Service


def without_an_empty_network(initialise):
    """AWS leaves the field out. The provider crashes on one that is there and empty."""

    def mended(service, *arguments, **options):
        initialise(service, *arguments, **options)
        service.network_configuration = service.network_configuration or None
        for deployment in service.deployments:
            deployment["networkConfiguration"] = service.network_configuration

    return mended


if __name__ == "__main__":
    Service.__init__ = without_an_empty_network(Service.__init__)
    ApplicationAutoScalingResponse.list_tags_for_resource = lambda _: json.dumps({"Tags": {}})
    server.main()
