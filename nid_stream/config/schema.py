"""The declaration of a setting, and the base class of the dataclasses that hold the values."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, Self

from nid_stream.errors import NidStreamError

ENVIRONMENT_PREFIX = "NID_STREAM_"


@dataclasses.dataclass(frozen=True)
class Setting:
    """The declaration of one setting."""

    name: str
    default: Any
    """The default as `--help` prints it."""
    help: str
    parser: Callable[[Any], Any]
    """Converts a string or a typed value. It raises `ValueError("must be ...")` if invalid."""
    option: str = ""
    """The name on the command line and in the config file, if it differs from `name`."""
    metavar: str = ""
    """The placeholder for the value in `--help`. By default it is derived from the name."""
    separator: str | None = None
    """If set, the option is repeatable, and its values are joined by this before parsing."""
    immutable: bool = False
    """Whether the value cannot change once a model exists."""
    secret: bool = False
    """Whether error messages and `repr` omit the value."""
    config_only: bool = False
    """Whether the setting has no option or environment variable, as for an array of tables."""

    @property
    def config_key(self) -> str:
        """The key in the config file."""
        return self.option or self.name

    @property
    def flag(self) -> str:
        """The command-line option."""
        return "--" + self.config_key.replace("_", "-")

    @property
    def environment_variable(self) -> str:
        """The name of the environment variable."""
        return ENVIRONMENT_PREFIX + self.config_key.upper()

    def parse_value(self, value: Any, label: str = "") -> Any:
        """Return `value` parsed, or raise a `NidStreamError` that names `label` or the setting."""
        try:
            return self.parser(value)
        except (TypeError, ValueError) as error:
            suffix = "" if self.secret else f", not {value!r}"
            raise NidStreamError(f"{label or self.name} {error}{suffix}") from None


def declare_setting(
    default: Any, help: str, parser: Callable[[Any], Any], **attributes: Any
) -> Any:
    """Return the dataclass field for a setting. `attributes` are further fields of `Setting`.

    A string `default` is parsed, so `--help` can print "2d" for a field that holds seconds.
    """
    setting = Setting("", default, help, parser, **attributes)
    keywords: dict[str, Any] = {"metadata": {"setting": setting}, "repr": not setting.secret}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, **keywords)
    value = parser(default) if isinstance(default, str) else default
    return dataclasses.field(default=value, **keywords)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """A group of typed settings that records which of them the user has overridden.

    >>> from nid_stream.config.model import ModelSettings
    >>> settings = ModelSettings.from_raw_values(n_topics="20", half_life="48h")
    >>> settings.n_topics, settings.seed
    (20, 0)
    >>> settings.get_overrides()
    {'n_topics': 20, 'half_life': '2d'}
    """

    explicit_names: frozenset[str] = dataclasses.field(
        default=frozenset(), compare=False, repr=False
    )
    """The settings that the user has set, even if to their defaults."""

    @classmethod
    def get_declarations(cls, *names: str) -> tuple[Setting, ...]:
        """Return the declarations of `names`, or of all settings if no name is passed."""
        declarations = cls._index_declarations()
        return tuple(declarations[name] for name in names or declarations)

    @classmethod
    def parse_value(cls, name: str, value: Any) -> Any:
        """Return `value` parsed as the setting `name`, or raise `NidStreamError`."""
        return cls._index_declarations()[name].parse_value(value)

    @classmethod
    def from_raw_values(cls, **values: Any) -> Self:
        """Parse `values`, and return settings that have them as overrides."""
        return cls.from_overrides({name: cls.parse_value(name, values[name]) for name in values})

    @classmethod
    def from_overrides(cls, overrides: Mapping[str, Any]) -> Self:
        """Return settings with parsed `overrides`. Keys of other groups are ignored."""
        values = {name: overrides[name] for name in cls._index_declarations() if name in overrides}
        return cls(**values, explicit_names=frozenset(values))

    def get_overrides(self) -> dict[str, Any]:
        """Return, by name, the values that were set explicitly or differ from their defaults."""
        defaults = type(self)()
        return {
            name: value
            for name, value in self.to_dict().items()
            if name in self.explicit_names or value != getattr(defaults, name)
        }

    def is_overridden(self, name: str) -> bool:
        """Return whether the setting `name` is among the overrides."""
        return name in self.get_overrides()

    def apply_overrides(self, other: Self) -> Self:
        """Return settings with the overrides of both. Those of `other` take precedence."""
        return self.from_overrides(self.get_overrides() | other.get_overrides())

    def remove_overrides(self, *names: str) -> Self:
        """Return settings in which `names` have their defaults."""
        overrides = self.get_overrides()
        return self.from_overrides({name: overrides[name] for name in overrides.keys() - names})

    def to_dict(self) -> dict[str, Any]:
        """Return the value of every setting by name."""
        return {name: getattr(self, name) for name in self._index_declarations()}

    @classmethod
    @functools.cache
    def _index_declarations(cls) -> dict[str, Setting]:
        return {
            field.name: dataclasses.replace(field.metadata["setting"], name=field.name)
            for field in dataclasses.fields(cls)
            if "setting" in field.metadata
        }
