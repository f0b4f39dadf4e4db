import sys

import django
from django.conf import settings
from django.core.management import execute_from_command_line

settings.configure(
    INSTALLED_APPS=["shop"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
)
django.setup()

if sys.argv[1] == "exercise":
    from shop.models import Line, Order

    parent = Order(item="one")
    child = Line(order=parent)
    parent.save()
    child.save()
    assert Line.objects.get(order=parent).order.item == "one"
    orders = [parent, *Order.objects.bulk_create(Order(item=str(n)) for n in range(2000))]
    assert Order.objects.get(pk=orders[77].pk).item == orders[77].item
    for order in orders:
        print(order.pk, order.item)
else:
    execute_from_command_line()
