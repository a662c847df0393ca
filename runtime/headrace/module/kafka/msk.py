"""Tokens for Amazon MSK's IAM access control, signed by Amazon's own library."""

import logging
from typing import Any

from headrace.module.secrets import Secrets
from headrace.policy.errors.exceptions import HeadraceError, NotReady, Unreachable
from headrace.spec.connections import Authentication
from headrace.spec.handler import Edge

# It reports each search for credentials, and its warnings quote what a credentials endpoint answered.
logging.getLogger("botocore").setLevel(logging.CRITICAL)


def sign_token(login: Authentication, secrets: Secrets, edge: Edge, _config: str = "") -> tuple[str, float]:
    """A token, and when it expires. The credentials are looked up for each, since temporary ones expire too."""
    try:
        token, expires_ms = _sign(login, secrets)
    except HeadraceError:
        raise
    except ImportError:
        message = "Authentication by aws-msk-iam needs Amazon's signer; install Headrace as headrace[msk]."
        raise NotReady(edge, "SignerMissing", message) from None
    except Exception as error:
        # The signer has no error of its own for missing credentials, and the text of others may quote them.
        message = (
            f"Found no AWS credentials with which to sign in to MSK ({type(error).__name__}). Give the pod's"
            " ServiceAccount an IAM role, or set queue.authentication.credentialsSecretRef."
        )
        raise Unreachable(edge, "AuthenticationFailed", message) from None
    return token, expires_ms / 1000


def _sign(login: Authentication, secrets: Secrets) -> Any:
    from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as signer  # type: ignore[import-untyped]
    from botocore.credentials import EnvProvider  # type: ignore[import-untyped]

    region, secret = login.region, login.credentials_secret_ref
    if secret is None:
        return signer.generate_auth_token(region)
    keys = {key: secrets.text(secret.name, key) for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")}
    return signer.generate_auth_token_from_credentials_provider(region, EnvProvider(keys))
