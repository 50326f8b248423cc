# SPDX-License-Identifier: LGPL-2.1-or-later
"""From incidents to a script for the lab's host, and from that to recordings."""
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from catalogue import MS, OTHER
from clients import CLIENTS
from plan import Boot, Incident, Injection

TOP = Path(__file__).resolve().parents[2]
VICTIM_PRIORITY = 80
VCPU_PRIORITY = 50
SECONDS_PER_BOOT = 180
SECONDS_PER_INCIDENT = 120

IDLING = {"tickless": "", "ticking": "nohz=off", "polling": "cpuidle_haltpoll.force=1"}

# Each is for the host's shell, and none is a cause of any long delay.
DECOYS = {
    "busy guest": "in_guest 3 'lab-spike {bystander} 0 task {busy_us} 1 0 45 /dev/null'",
    "busy host": "lab-spike {bystander} 0 task {busy_us} 1 0 45 /dev/null",
    "foreign quota": f"echo 1000 5000 >{OTHER}/cpu.max; "
                     f"(echo 0 >{OTHER}/cgroup.procs; lab-spike cron 0 task 1 {{ticks}} 1370 45 /dev/null)",
    "interrupts": "lab-spike nic 0 hardirq 1 {ticks} 730 45 /dev/null",
    "neighbour": "in_guest 4 'lab-incident app naps 2300 8000 >/dev/null 2>&1 &'",
}


def fill(script: str, incident: Incident, injection: Injection) -> str:
    return script.format(culprit=injection.culprit, bystander=incident.bystander, size_us=injection.size_us,
                         period_us=injection.size_us + 20 * MS, busy_us=(incident.duration_ms - 10) * MS,
                         ticks=incident.duration_ms)


def on(side: str, script: str) -> str:
    return f"in_guest 3 {shlex.quote(script)}" if script and side == "guest" else script


def spike_command(incident: Incident, index: int) -> str:
    injection = incident.injections[index]
    spike = injection.kind.spike
    if not spike:
        return ""
    # A normal task would never get the CPU from a FIFO vCPU that does not halt.
    is_starved = spike.side == "host" and incident.is_fifo and (
        incident.boot.idling == "polling" or "busy guest" in incident.decoys)
    priority = 90 if is_starved and not spike.priority else spike.priority
    return on(spike.side, f"lab-spike {injection.culprit} {priority} {spike.context} {injection.size_us} "
                          f"{injection.spike_count} {injection.stride_us} {injection.start_ms} /tmp/spike-{index}.log")


def recorder_command(incident: Incident) -> str:
    profile = f"--profile {incident.kind.profile}" if incident.kind.profile else ""
    if incident.stall_limit_us:
        return f"tracesync watch {profile} --stall {incident.boot.vm_name}:{incident.stall_limit_us}us"
    if not incident.has_guest_trace:
        return f"tracesync record {profile}"
    return f"tracesync {incident.recorder} {profile} -A 3"


def victim_command(incident: Incident) -> str:
    kind, ms = incident.kind, incident.duration_ms + 45
    if incident.client:
        return f"export client='{CLIENTS[incident.client].command.format(ms=ms, seconds=ms / 1000)}'"
    return on(kind.victim_side, f"lab-victim {incident.victim} {VICTIM_PRIORITY} {kind.work} "
                                f"{incident.duration_ms} {int(incident.boot.idling == 'polling')} /tmp/victim.log")


def incident_script(incident: Incident) -> list[str]:
    first = incident.injections[0]
    kind = first.kind
    lines = [fill(DECOYS[decoy], incident, first) for decoy in incident.decoys]
    lines += [fill(kind.host.before, incident, first), on("guest", fill(kind.guest.before, incident, first))]
    lines += [spike_command(incident, index) for index in range(len(incident.injections))]
    lines += [victim_command(incident)]
    lines += [on("guest", fill(kind.guest.ready, incident, first)), fill(kind.host.ready, incident, first)]
    lines += [f"run_incident {incident.seed} {VCPU_PRIORITY * incident.is_fifo} {incident.duration_ms} "
              f"{shlex.quote(fill(kind.during, incident, first))} {recorder_command(incident)}"]
    lines += [kind.host.after, on("guest", kind.guest.after), f"echo max >{OTHER}/cpu.max"]
    return [f"echo {incident.seed} >/lab/running"] + [line for line in lines if line]


def boot_script(boot: Boot, incidents: list[Incident]) -> str:
    lines = [". /incidents.sh", "" if boot.yields_for_ipis else "cpu_flags=,-kvm-pv-tlb-flush,-kvm-pv-sched-yield",
             f"incidents_boot {boot.vm_name} {boot.vcpus} '{IDLING[boot.idling]}' {boot.backend_latency_ms * MS * 1000}"]
    if boot.neighbour_name:
        lines.append(f"neighbour_boot {boot.neighbour_name}")
    if incidents[0].client:
        lines.append("start_redis")
    for incident in incidents:
        lines += incident_script(incident)
    return "\n".join(lines) + "\n"


def record(incidents: list[Incident], directory: Path) -> None:
    """Record those of one boot. The emulator can hang, so the one at which the lab stops gets a second boot."""
    stopped_at = None
    boot = incidents[0].boot
    work = directory / f"boot-{boot.number}"
    while incidents:
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir(parents=True)
        (work / "script").write_text(boot_script(boot, incidents))
        limit_s = SECONDS_PER_BOOT + SECONDS_PER_INCIDENT * len(incidents)
        with (work / "log").open("w") as log:
            subprocess.run([TOP / "scripts/lab", "run", work / "script", work, str(limit_s)], stdout=log, stderr=log,
                           env={**os.environ, "LAB_COUNTED": "1", "LAB_KERNEL": boot.kernel, "LAB_STALL_S": "80",
                                "LAB_EXTRAS": "redis" if incidents[0].client else ""},
                           check=False)
        done = [incident for incident in incidents if (work / str(incident.seed)).is_dir()]
        for incident in done:
            (work / str(incident.seed)).rename(directory / str(incident.seed))
        incidents = incidents[len(done):]
        if incidents and incidents[0] is stopped_at:
            failed = directory / f"{incidents.pop(0).seed}.failed"
            shutil.rmtree(failed, ignore_errors=True)
            work.rename(failed)
            if not (failed / "running").exists():
                return
        stopped_at = incidents[0] if incidents else None
    shutil.rmtree(work, ignore_errors=True)
