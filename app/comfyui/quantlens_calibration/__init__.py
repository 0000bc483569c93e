"""Records what a model's linear layers are fed, for Quantlens. Only `nodes` needs ComfyUI."""

from importlib.util import find_spec

if find_spec("folder_paths") is not None:
    from .nodes import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS

    __all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS"]
