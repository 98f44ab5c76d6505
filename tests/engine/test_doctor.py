def results(process):
    return {(check["subject"], check["result"]) for check in process.json}


def test_a_healthy_machine(launcher, each_engine):
    found = results(launcher("doctor", "--json", "--environment", "host"))
    assert {(subject, "ok") for subject in ("engine", "links", "limits", "containers", "test job")} <= found


def test_each_finding_comes_with_its_fix(launcher):
    doctor = launcher("doctor", "--json", "-b", "lsf", "--java", "/no/java", code=3)
    assert {("engine", "error"), ("scheduler", "error")} <= results(doctor)
    assert all(check["fix"] for check in doctor.json if check["result"] != "ok")
