"""Opens the adapter that a provider's settings ask for."""

from .contract import Provider
from .http.transport import HttpTransport
from .resend.send import ResendProvider
from .settings import ProviderSettings, ResendSettings, SmtpSettings
from .smtp.send import SmtpProvider


def open_provider(settings: ProviderSettings) -> Provider:
    """Call this inside the running event loop, and close the provider when done."""
    match settings:
        case ResendSettings():
            return ResendProvider(settings, HttpTransport())
        case SmtpSettings():
            return SmtpProvider(settings)
