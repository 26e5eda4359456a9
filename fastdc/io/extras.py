"""Optional dependencies, and the error that names the extra which installs them."""

from importlib.util import find_spec

MODULES = {
    "tables": ("pyarrow",),
    "excel": ("python_calamine", "openpyxl", "pyarrow"),
    "anndata": ("anndata", "h5py"),
    "plot": ("matplotlib", "jinja2", "PIL"),
    "text": ("sentence_transformers",),
    "images": ("transformers", "PIL"),
}


def require_extra(extra: str, purpose: str, otherwise: str = "") -> None:
    """Raise ImportError unless `extra` is installed. Imports nothing, so it is cheap to call early."""
    for module in MODULES[extra]:
        if find_spec(module) is None:
            raise ImportError(
                f"{purpose} needs {module}, from the '{extra}' extra: "
                f'run pip install ".[{extra}]" in your clone of fastdc{otherwise}'
            )
