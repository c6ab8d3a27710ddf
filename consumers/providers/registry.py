"""Opens the adapter that a provider's settings ask for."""

from .contract import Provider
from .resend import ResendProvider
from .settings import ProviderSettings
from .transport import AiohttpTransport


def open_provider(settings: ProviderSettings) -> Provider:
    """Call this inside the running event loop, and close the provider when done."""
    return ResendProvider(settings, AiohttpTransport())
