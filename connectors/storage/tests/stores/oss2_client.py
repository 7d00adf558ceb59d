"""Drives the OSS emulator with Alibaba's client. Arguments: endpoint, region, key id, key secret."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import oss2  # type: ignore[import-untyped]

endpoint, region, key_id, secret = sys.argv[1:]
bucket = oss2.Bucket(oss2.AuthV4(key_id, secret), endpoint, "bucket", region=region)


@contextmanager
def refused(code: str) -> Iterator[None]:
    try:
        yield
    except oss2.exceptions.ServerError as error:
        assert error.code == code, error
    else:
        raise AssertionError(f"expected {code}")


def signatures() -> None:
    for auth, name, code in [
        (oss2.Auth(key_id, secret), "bucket", "AccessDenied"),
        (oss2.AnonymousAuth(), "bucket", "AccessDenied"),
        (oss2.AuthV4(key_id, "wrong"), "bucket", "SignatureDoesNotMatch"),
        (oss2.AuthV4("wrong", secret), "bucket", "InvalidAccessKeyId"),
        (oss2.AuthV4(key_id, secret), "nowhere", "NoSuchBucket"),
    ]:
        with refused(code):
            oss2.Bucket(auth, endpoint, name, region=region).get_object("key")


def objects() -> None:
    assert bucket.get_object("from freshet/数据+1%").read() == b"rust"
    bucket.put_object("a b", b"python", headers={"x-oss-meta-by": "oss2"})
    bucket.copy_object("bucket", "a b", "from oss2/数据+1%")
    assert bucket.head_object("from oss2/数据+1%").headers["x-oss-meta-by"] == "oss2"
    for span, expected in [((1, 2), b"yt"), ((4, None), b"on"), ((None, 1), b"n"), ((1, 99), b"python")]:
        assert bucket.get_object("a b", byte_range=span).read() == expected
    with refused("FileAlreadyExists"):
        bucket.put_object("a b", b"", headers={"x-oss-forbid-overwrite": "true"})
    bucket.delete_object("a b")
    assert not bucket.object_exists("a b")


def listings() -> None:
    keys = sorted(f"list/{folder}/名 +%{index}" for folder in "abc" for index in range(4))
    for key in keys:
        bucket.put_object(key, b"")
    for pages in [oss2.ObjectIterator, oss2.ObjectIteratorV2]:
        assert [each.key for each in pages(bucket, prefix="list/", max_keys=5)] == keys
        folders = pages(bucket, prefix="list/", delimiter="/", max_keys=2)
        assert [each.key for each in folders] == ["list/a/", "list/b/", "list/c/"]
    assert bucket.batch_delete_objects(keys).deleted_keys == keys
    assert not bucket.list_objects_v2(prefix="list/").object_list


def uploads() -> None:
    upload, spare = (bucket.init_multipart_upload("big file").upload_id for _ in range(2))
    assert [each.upload_id for each in oss2.MultipartUploadIterator(bucket, max_uploads=1)] == [upload, spare]
    contents = {1: b"x", 2: b"y" * 102400, 5: b"z"}
    small, full, last = (
        oss2.models.PartInfo(number, bucket.upload_part("big file", upload, number, content).etag)
        for number, content in contents.items()
    )
    assert [each.size for each in oss2.PartIterator(bucket, "big file", upload, max_parts=2)] == [
        1,
        102400,
        1,
    ]
    for parts, code in [
        ([small, last], "EntityTooSmall"),
        ([oss2.models.PartInfo(2, last.etag)], "InvalidPart"),
    ]:
        with refused(code):
            bucket.complete_multipart_upload("big file", upload, parts)
    assert not bucket.object_exists("big file")
    bucket.complete_multipart_upload("big file", upload, [full, last])
    assert bucket.get_object("big file").read() == contents[2] + contents[5]
    bucket.abort_multipart_upload("big file", spare)
    for gone in [upload, spare]:
        with refused("NoSuchUpload"):
            bucket.complete_multipart_upload("big file", gone, [full, last])


signatures()
objects()
listings()
uploads()
