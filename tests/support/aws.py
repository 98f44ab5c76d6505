"""A stand-in for what the emulator of AWS lacks: logins, billing and permissions."""

import io
from pathlib import Path

import botocore.awsrequest
import urllib3

from tests.support.cli import write

KEYS = "aws_access_key_id = a\naws_secret_access_key = b\n"
SSO = """sso_session = lab
sso_account_id = 123456789012
sso_role_name = user
[sso-session lab]
sso_start_url = http://aws.test/start
sso_region = us-east-1
"""


def profile(text):
    write(Path.home() / ".aws/config", f"[default]\n{text}")


def response(request, status, headers, body):
    raw = urllib3.HTTPResponse(io.BytesIO(b"" if request.method == "HEAD" else body), preload_content=False)
    return botocore.awsrequest.AWSResponse(request.url, status, {"Content-Length": str(len(body)), **headers}, raw)
