"""What the tests do as programs of a sandbox, whose root is the working folder."""

import hashlib
import os
import stat
import struct
import subprocess
from collections.abc import Iterator

SHM = "/proc/self/fd/4"
IMAGE_TIME = 1_000_000_000


def sh(script: str) -> None:
    subprocess.run(["sh", "-ec", script], check=True, env=os.environ | {"SHM": SHM}, pass_fds=[4])


def write(path: str | bytes, data: bytes, offset: int = 0) -> None:
    fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
    os.pwrite(fd, data, offset)
    os.close(fd)


def walk(path: str) -> Iterator[str]:
    yield path
    if stat.S_ISDIR(os.lstat(path).st_mode):
        for name in sorted(os.listdir(path)):
            yield from walk(f"{path}/{name}")


def everything() -> list[str]:
    return [*walk("."), *walk(SHM + "/.")]


def content(path: str) -> str:
    """Sums the data and where it lies, so a hole differs from zeros."""
    digest, end = hashlib.sha256(), 0
    with open(path, "rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        while True:
            try:
                start = file.seek(end, os.SEEK_DATA)
            except OSError:
                return digest.hexdigest()[:12]
            end = file.seek(start, os.SEEK_HOLE)
            digest.update(b"%d " % start + os.pread(file.fileno(), end - start, start))


def show() -> None:
    first: dict[tuple[int, int], str] = {}
    for path in everything():
        s, name = os.lstat(path), ascii(path.replace(SHM + "/.", "shm").removeprefix("./"))
        facts: list[object] = [name, stat.filemode(s.st_mode), f"{s.st_uid}:{s.st_gid}", s.st_mtime_ns]
        if stat.S_ISLNK(s.st_mode):
            facts += ["->", ascii(os.readlink(path))]
        else:
            facts += [f"{key}={os.getxattr(path, key).hex()}" for key in sorted(os.listxattr(path))]
        if stat.S_ISREG(s.st_mode):
            facts += [s.st_size, content(path)]
        if not stat.S_ISDIR(s.st_mode) and first.setdefault((s.st_dev, s.st_ino), name) != name:
            facts += ["is", first[s.st_dev, s.st_ino]]
        print(*facts)


def set_times() -> None:
    """Gives all that has changed a time that is the same in every run."""
    for path in everything():
        if os.lstat(path).st_mtime > IMAGE_TIME + 1:
            os.utime(path, ns=(0, 1_500_000_000_123_456_789), follow_symlinks=False)


def acl(user: int) -> bytes:
    entries = [(1, 6, -1), (2, 4, user), (4, 4, -1), (16, 4, -1), (32, 0, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def every_kind(owners: bool) -> None:
    """Makes the files of the golden layer."""
    sh("""
    echo more >> etc/changed; chmod 600 etc/mode; rm etc/removed; rm -r lib/removed
    rm -r lib/emptied; mkdir lib/emptied; echo new > lib/emptied/new
    rm -r lib/now-a-file; echo file > lib/now-a-file; rm etc/now-a-folder; mkdir etc/now-a-folder
    echo shared > $SHM/file; ln $SHM/file $SHM/hard; mkdir -m 1777 $SHM/folder
    cd -P home/user; echo text > text; ln text hard; ln text ../../tmp/hard; : > empty; mkfifo pipe
    ln -s /etc/passwd soft; ln -P soft soft-again; ln -s ../../../.. up
    mkdir shut; echo secret > shut/file; chmod 0 shut/file shut
    echo plain > .wh.text; : > .wh..wh..opq; mkdir .wh.folder; truncate -s 1G holes
    """)
    for name in [b"\xff\xfe", "é $(x)\n".encode(), b"n" * 255]:
        write(b"home/user/" + name, name)
    write("home/user/large", bytes(range(1, 252)) * 9000)
    for offset in [0, 3 << 20, 9 << 30]:
        write("home/user/sparse", b"x" * 4096, offset)
    write("home/user/small-sparse", b"end", 64 << 10)
    write("home/user/old", b"old")
    os.utime("home/user/old", (0, -1.5))
    os.setxattr("home/user/text", "user.binary", b"\0\n\xff")
    os.setxattr("home/user", "user.overlay.opaque", b"y")
    os.setxattr("home/user/sparse", "user.empty", b"")
    os.removexattr("etc/marked", "user.mark")
    if owners:
        sh("cd -P home/user; echo run > setuid; chown 7:65534 setuid; chmod 6711 setuid; chown -h 9:9 soft")
        write("home/user/capable", b"")
        os.setxattr("home/user/capable", "security.capability", struct.pack("<5I", 0x2000001, 1 << 10, 0, 0, 0))
        os.setxattr("home/user/text", "system.posix_acl_access", acl(7))
        os.setxattr("home/user", "system.posix_acl_default", acl(8))
    set_times()
