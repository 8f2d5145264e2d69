"""Examples for the OpenAPI schema. The numbers are made up, and the lists are cut short."""

from typing import Any

_ANSWER = {
    "model": {"id": "0a1b2c3d4e5f", "family": "protopnet", "demo": True},
    "status": "ok",
    "reasons": [],
    "prediction": {"label": "UA", "name": "Uric acid", "subtype": "IIIa", "probability": 0.953},
    "plausible": ["UA"],
    "classes": [
        {"label": "UA", "probability": 0.953, "logit": 2.0, "bias": 0.0},
        {"label": "CYS", "probability": 0.047, "logit": -1.0, "bias": 0.0},
    ],
}
_TILE = {"x": 500, "y": 220, "width": 256, "height": 256}
RESULT: dict[str, Any] = _ANSWER | {
    "prototypes": [
        {
            "id": "UA-1",
            "label": "UA",
            "image_url": "/prototypes/UA/1.png?model=0a1b2c3d4e5f",
            "similarity": 4.0,
            "contribution": 2.0,
            "contributions": {"UA": 2.0, "CYS": -1.0},
            "sentence": "This region is the closest match to Uric acid reference 1, mostly by hue; "
            "it adds 2.00 to the score for Uric acid.",
            "box": {"x": 628, "y": 220, "width": 128, "height": 128},
            "heatmap": {"box": _TILE, "values": [[1.5, 4.0], [0.4, 2.2]]},
            "descriptors": {
                "local": {"hue": 0.8, "saturation": 0.3, "intensity": 0.1, "texture": 0.2},
                "global": {"hue": 0.7, "saturation": 0.4, "intensity": 0.1, "texture": 0.2},
                "agreement": 0.988,
            },
            "overlay_png": "iVBORw0KGgo...",
        }
    ],
    "mixture": [],
    "image": {"width": 1280, "height": 720},
    "tiles": [{"box": _TILE, "used": True, "reason": None}],
}
CASE: dict[str, Any] = _ANSWER | {
    "frames": [
        {"file": "view.png", "frame": 0, "used": True, "reason": None, "result": RESULT, "error": None}
    ]
}
