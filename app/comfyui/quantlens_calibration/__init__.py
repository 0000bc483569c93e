"""Records what a model's linear layers are fed, for Quantlens. Only `nodes` needs ComfyUI."""

import sys

# ComfyUI has imported this module by the time that it loads a node.
if "folder_paths" in sys.modules:
    from .nodes import NODE_CLASS_MAPPINGS, NODE_DISPLAY_NAME_MAPPINGS

    __all__ = ["NODE_CLASS_MAPPINGS", "NODE_DISPLAY_NAME_MAPPINGS"]
