"""A cached property that threads can race for."""

import functools
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from functools import cached_property as cached_property
else:

    class cached_property(functools.cached_property):
        """Without the lock that Python 3.11 has for each property, and that all instances share.

        The properties of nodes ask each other down a tree, so two threads could each hold the lock that the other
        needs. Here both may compute the value, and both get the one that was stored first.
        """

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            return self if instance is None else vars(instance).setdefault(self.attrname, self.func(instance))
