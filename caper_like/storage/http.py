"""Files on web servers. requests supplies proxies, redirects and ~/.netrc."""

import base64
import binascii
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import BinaryIO

import requests
import urllib3

from caper_like.base.debug_log import expecting
from caper_like.storage.base import CHUNK, Body, ObjectVersion, Storage, StorageError, error_for_status
from caper_like.storage.encoding import is_a_gzip_format

_SIGN_IN = "Put a login for this host in ~/.netrc. If the link is signed, it may have expired."
_ALGORITHMS = {"md5": "md5", "sha-256": "sha256", "sha-512": "sha512"}
_OTHER_ENCODINGS = {"br": ".br", "zstd": ".zst", "deflate": ".zz", "compress": ".Z"}
"""With the ending of a file that is meant to stay so."""


class HttpStorage(Storage):
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._per_thread = threading.local()

    def stat(self, url: str) -> ObjectVersion:
        # Signed URLs and some servers refuse HEAD. A GET closed after its headers works everywhere.
        with self._get(url, {}) as response:
            return _version_of(response)

    @contextmanager
    def open(self, url: str, offset: int, version: ObjectVersion) -> Iterator[Body]:
        validator = version.date if _is_weak(version.tag) else version.tag
        resume = {"Range": f"bytes={offset}-", "If-Range": validator} if offset and validator else {}
        with self._get(url, resume) as response:
            chunks = iter(lambda: response.raw.read1(CHUNK, decode_content=False), b"")
            if response.status_code != 206:
                yield Body(_version_of(response), 0, chunks)
                return
            sent = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
            if not sent or int(sent[1]) > offset or _tag(response.headers) not in ("", version.tag):
                raise StorageError("the server sent another part than the one asked for", transient=True)
            yield Body(version, int(sent[1]), chunks)

    def list(self, folder: str) -> dict[str, ObjectVersion]:
        raise _not_a_bucket()

    def write(
        self, url: str, content: BinaryIO, size: int | None = None, origin: str = "", if_absent: bool = False
    ) -> bool:
        raise _not_a_bucket()

    def copy(self, source: str, target: str) -> None:
        raise _not_a_bucket()

    def delete(self, urls: Sequence[str]) -> None:
        raise _not_a_bucket()

    @contextmanager
    def _get(self, url: str, headers: dict[str, str]) -> Iterator[requests.Response]:
        # The libraries' own messages quote the URL with its signature, so none of them is passed on.
        try:
            with self._send(url, headers) as response:
                if response.status_code not in (200, 206):
                    raise error_for_status(response.status_code, _SIGN_IN, response.headers.get("Retry-After", ""))
                encoding = _encoding(response.headers)
                if not url.partition("?")[0].endswith(_OTHER_ENCODINGS.get(encoding, "")):
                    advice = "Download and unpack it yourself, and give the path."
                    raise StorageError(f"the server sends it packed with {encoding}, though asked not to", advice)
                yield response
        except requests.exceptions.SSLError:
            advice = "If your site has its own certificates, name their file in REQUESTS_CA_BUNDLE."
            raise StorageError("the server's certificate is not trusted", advice) from None
        except requests.exceptions.ProxyError:
            raise StorageError("the proxy does not let it through", "Check HTTPS_PROXY.") from None
        except (requests.Timeout, urllib3.exceptions.TimeoutError):
            raise StorageError(f"the server was silent for {self._timeout:g} s", transient=True) from None
        except requests.ConnectionError:
            advice = "Check the address. On a node without network, run `launcher fetch` first and add --offline."
            raise StorageError("the server cannot be reached", advice, transient=True) from None
        except requests.TooManyRedirects:
            raise StorageError("the server redirects it in circles", _SIGN_IN) from None
        except (requests.RequestException, urllib3.exceptions.LocationValueError):
            raise StorageError("it is not a valid URL", "Check the address.") from None
        except urllib3.exceptions.HTTPError:
            raise StorageError("the connection broke", transient=True) from None

    def _send(self, url: str, headers: dict[str, str]) -> requests.Response:
        if not hasattr(self._per_thread, "session"):
            self._per_thread.session = requests.Session()
        session: requests.Session = self._per_thread.session

        def accepting(encoding: str) -> requests.Response:
            all_headers = {"Accept-Encoding": encoding, **headers}
            return session.get(url, headers=all_headers, stream=True, timeout=self._timeout)

        response = accepting("identity")
        if is_a_gzip_format(url) and _is_unpacked_by_google(response.headers):
            response.close()
            return accepting("gzip")
        return response


def _not_a_bucket() -> StorageError:
    return StorageError("it is not in a bucket", "Give a path, or a gs:// or s3:// URL.")


def _version_of(response: requests.Response) -> ObjectVersion:
    headers = response.headers
    length = headers.get("Content-Length", "")
    tag = _tag(headers)
    return ObjectVersion(
        int(length) if length.isdecimal() else None,
        tag,
        _checksums(headers),
        is_gzipped=_encoding(headers) in ("gzip", "x-gzip"),
        date=headers.get("Last-Modified", "") if _is_weak(tag) else "",
    )


def _is_weak(tag: str) -> bool:
    return tag.startswith("W/")


def _encoding(headers: Mapping[str, str]) -> str:
    return headers.get("Content-Encoding", "identity").strip().lower()


def _is_unpacked_by_google(headers: Mapping[str, str]) -> bool:
    return headers.get("x-goog-stored-content-encoding") == "gzip" and _encoding(headers) == "identity"


def _tag(headers: Mapping[str, str]) -> str:
    return headers.get("ETag") or headers.get("Last-Modified", "")


def _checksums(headers: Mapping[str, str]) -> dict[str, str]:
    offered = f"md5={headers.get('Content-MD5', '')},{headers.get('Digest', '')},{headers.get('Repr-Digest', '')}"
    if headers.get("x-goog-stored-content-encoding", "identity") == headers.get("Content-Encoding", "identity"):
        offered += f",{headers.get('x-goog-hash', '')}"  # else it is the digest of what Google unpacks for us
    checksums = {}
    for name, encoded in re.findall(r"([\w-]+)=:?([\w+/=]+)", offered):
        with expecting(KeyError, binascii.Error):
            is_hex = re.fullmatch(r"([0-9a-fA-F]{32})+", encoded)  # against the standard, but common
            checksums[_ALGORITHMS[name.lower()]] = encoded.lower() if is_hex else base64.b64decode(encoded).hex()
    return checksums
