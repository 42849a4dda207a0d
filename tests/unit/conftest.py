import os

import pytest
from support import Device, has_gpu


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    """A cache of our own, the verifier after every pass, and the checking mode for every launch."""
    base = tmp_path_factory.getbasetemp()
    cache = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cache"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ADLIR_CACHE_DIR", str(cache))
        patch.setenv("ADLIR_DEBUG", "1")
        patch.setenv("ADLIR_CHECK", "1")
        patch.delenv("ADLIR_DISABLE", raising=False)
        yield


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not has_gpu():
        pytest.skip("no GPU")
    return Device(request.param)


@pytest.fixture
def cpu():
    return Device("cpu")


@pytest.fixture
def builds(monkeypatch):
    """The job of each program that the compiler builds from now on."""
    from adlir import compiler

    jobs, build = [], compiler.build

    def counting(module, job, *rest):
        jobs.append(job)
        return build(module, job, *rest)

    monkeypatch.setattr(compiler, "build", counting)
    return jobs


@pytest.fixture
def remarks(monkeypatch):
    """Gives the remarks on the programs built so far, without building them again to explain."""
    from adlir import compiler

    messages, build = [], compiler.build

    def noting(*arguments):
        program = build(*arguments)
        messages.extend(remark[3] for remark in program["remarks"])
        return program

    monkeypatch.setattr(compiler, "build", noting)
    return lambda: "\n".join(messages)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ADLIR_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"
