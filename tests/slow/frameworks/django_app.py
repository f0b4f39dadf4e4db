import sys

import django
from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure(
    INSTALLED_APPS=["accounts", "shop"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
    DEFAULT_AUTO_FIELD="shop.fields.SnowflakeField",
)
django.setup()

if sys.argv[1] == "exercise":
    from typing import Annotated

    from pydantic import PlainSerializer, TypeAdapter
    from rest_framework import serializers
    from shop.models import Line, Order

    # SERIALIZERS

    parent = Order(item="one")
    child = Line(order=parent)
    parent.save()
    child.save()
    assert Line.objects.get(order=parent).order.item == "one"
    assert LineSerializer(child).data == {"id": str(child.pk), "order": str(parent.pk)}
    assert TypeAdapter(Id).dump_json(parent.pk) == f'"{parent.pk}"'.encode()
    orders = [parent, *Order.objects.bulk_create(Order(item=str(n)) for n in range(2000))]
    assert Order.objects.get(pk=orders[77].pk).item == orders[77].item
    for order in orders:
        print(order.pk, order.item)
else:
    execute_from_command_line()
