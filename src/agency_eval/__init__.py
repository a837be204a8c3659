"""Find out whether the new version of an AI agent is really better.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that
`from agency_eval import statelog` stays cheap.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
