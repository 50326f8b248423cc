# SPDX-License-Identifier: LGPL-2.1-or-later
"""The kinds of incident: how each is injected, and what the right answer is.

The scripts are for the lab's shell. In them, {culprit} is a task's name that the seed draws, and
{size_us} is the size that it draws. A kind with a spike gets its size from the spike's own log
and the victim's. Any other kind gets it from the victim's worst cycle alone.
"""
from dataclasses import dataclass, replace

US = 1
MS = 1000

VM = "/sys/fs/cgroup/vm"
OTHER = "/sys/fs/cgroup/other"
BOX = "/sys/fs/cgroup/box"
KERNEL = "/proc/sys/kernel"
KSM = "/sys/kernel/mm/ksm"


@dataclass(frozen=True)
class Spike:
    """A run of lab-spike."""

    side: str
    context: str
    priority: int = 0


@dataclass(frozen=True)
class Scripts:
    """What one machine runs before the recording, once the victim is ready, and afterwards."""

    before: str = ""
    ready: str = ""
    after: str = ""


@dataclass(frozen=True)
class Kind:
    name: str
    cause: str
    culprit: str = ""  # a pattern for the cause's name
    sizes_us: tuple[int, int] = (30 * US, 300 * MS)
    spike: Spike | None = None
    host: Scripts = Scripts()
    guest: Scripts = Scripts()
    during: str = ""  # what the host runs while the victim does
    work: str = "none"  # the victim's job; with one, the jobs are late and not the wakeups
    victim_side: str = "guest"
    profile: str = ""
    # What it needs of the set-up. None leaves that to the seed.
    is_fifo: bool | None = None
    vcpus: int | None = None
    kernel: str | None = None
    # An injection can miss the victim, and the incident is then a control. These tell a hit.
    least_us: int = 0  # in the victim's worst cycle
    least_faults: int = 0  # that KVM counts
    coarse_culprit: str = ""  # its name without the event that has the detail
    is_delay: bool = True
    shows_on_host: bool = False  # the vCPU is runnable and waits, so a host alone can tell
    is_scheduling: bool = False  # one of the kinds of the scheduler and of interrupts
    # Of the network's kinds
    client: str | None = None
    hits_both_ways: bool = False  # so a packet may have only half of a round trip's delay


def spike(name: str, cause: str, culprit: str, how: Spike, shows_on_host: bool = False) -> Kind:
    return Kind(name, cause, culprit, spike=how, shows_on_host=shows_on_host, is_scheduling=True)


def burner(priority: int, cgroup: str = "") -> str:
    """A task that spins from the victim's start until nearly its end."""
    command = f"lab-spike {{culprit}} {priority} task {{busy_us}} 1 0 45 /dev/null"
    return f"(echo 0 >{cgroup}/cgroup.procs; {command})" if cgroup else command


def rt_budget() -> Scripts:
    """A real-time task below the victim uses up the budget, beside a normal bystander."""
    return Scripts(
        before=f"echo {{period_us}} >/tmp/period; echo 20000 >{KERNEL}/sched_rt_runtime_us; "
        f"cat /tmp/period >{KERNEL}/sched_rt_period_us; "
        + burner(10)
        + "; "
        + burner(0).replace("{culprit}", "{bystander}"),
        after=f"echo 1000000 >{KERNEL}/sched_rt_period_us; echo 950000 >{KERNEL}/sched_rt_runtime_us",
    )


def thread_quota(thread: str) -> Scripts:
    """A quota on one thread of the VMM, or on one that works for it."""
    return Scripts(
        before=f"mkdir -p {VM}/one; echo threaded >{VM}/one/cgroup.type; "
        f"echo +cpu >{VM}/cgroup.subtree_control; echo {thread} >{VM}/one/cgroup.threads; "
        f"echo 1000 {{period_us}} >{VM}/one/cpu.max",
        after=f"echo {thread} >{VM}/cgroup.threads; rmdir {VM}/one; "
        f"echo -cpu >{VM}/cgroup.subtree_control",
    )


def pause(name: str, culprit: str, stop: str, go_on: str) -> Kind:
    return Kind(name, "VM paused", culprit, sizes_us=(5 * MS, 300 * MS), is_fifo=False, least_us=4 * MS,
                during=f"{stop}; usleep {{size_us}}; {go_on}")


def storm(name: str, culprit: str) -> Kind:
    return Kind(name, "exits", culprit, work=name, sizes_us=(100 * MS, 100 * MS))


def disk(name: str, work: str, scripts: Scripts = Scripts()) -> Kind:
    return Kind(name, "storage", work=work, profile="io", host=scripts, sizes_us=(20 * MS, 100 * MS))


LONG = (10 * MS, 200 * MS)
IO_THREAD = "$(grep -l '^IO ' /proc/$(guest_pid 3)/task/*/comm | cut -d / -f 5)"
HALT_POLL = "/sys/module/kvm/parameters/halt_poll_ns"
GUEST_BURNER = Scripts(before=burner(0).replace("{culprit}", "{bystander}"))

CONTROL = Kind("control", "", is_delay=False, is_scheduling=True)

KINDS = [
    spike("host-hog", "host task", "{culprit}", Spike("host", "task", 90), shows_on_host=True),
    spike("host-nopreempt", "host task", "{culprit}", Spike("host", "nopreempt"), shows_on_host=True),
    spike("host-irqoff", "host task", "{culprit}", Spike("host", "irqoff")),
    spike("host-hardirq", "host interrupt", "local_timer", Spike("host", "hardirq")),
    spike("host-softirq", "host interrupt", "NET_RX", Spike("host", "softirq"), shows_on_host=True),
    spike("guest-hog", "guest task", "{culprit}", Spike("guest", "task", 99)),
    spike("guest-nopreempt", "guest task", "{culprit}", Spike("guest", "nopreempt")),
    spike("guest-irqoff", "guest task", "{culprit}", Spike("guest", "irqoff")),
    spike("guest-hardirq", "guest interrupt", "local_timer", Spike("guest", "hardirq")),
    spike("guest-softirq", "guest interrupt", "NET_RX", Spike("guest", "softirq")),
    Kind("quota", "throttled", "CPU [0-9]/KVM", LONG, is_fifo=False, shows_on_host=True,
         is_scheduling=True, guest=GUEST_BURNER, least_us=8 * MS,
         during=f"echo 20000 {{period_us}} >{VM}/cpu.max", host=Scripts(after=f"echo max >{VM}/cpu.max")),
    Kind("low-weight", "host task", "{culprit}", LONG, is_fifo=False, shows_on_host=True,
         is_scheduling=True, guest=GUEST_BURNER, least_us=8 * MS,
         host=Scripts(before=burner(0, OTHER), ready=f"echo 10000 >{OTHER}/cpu.weight",
                      after=f"echo 100 >{OTHER}/cpu.weight")),
    Kind("neighbour-quota", "host task", "{culprit}", LONG, is_fifo=False, shows_on_host=True,
         is_scheduling=True, guest=GUEST_BURNER, least_us=8 * MS,
         host=Scripts(before=burner(0, OTHER),
                      ready=f"echo 10000 >{OTHER}/cpu.weight; echo {{size_us}} {{period_us}} >{OTHER}/cpu.max",
                      after=f"echo 100 >{OTHER}/cpu.weight; echo max >{OTHER}/cpu.max")),
    # From Linux 6.12 on, the fair server takes the place of this limit.
    Kind("host-rt-throttle", "throttled", "CPU [0-9]/KVM", LONG, is_fifo=True, kernel="6.1",
         shows_on_host=True, is_scheduling=True, host=rt_budget()),
    Kind("guest-rt-throttle", "guest throttled", "", LONG, kernel="6.1", is_scheduling=True,
         guest=rt_budget()),
    Kind("inversion", "guest task", "{culprit}", LONG, Spike("guest", "task", 50), work="mutex", least_us=1 * MS),
    pause("monitor-stop", "the VMM", "monitor 3 stop", "monitor 3 cont"),
    pause("sigstop", "{culprit}", "(printf {culprit} >/proc/self/comm; kill -STOP $(guest_pid 3))", "kill -CONT $(guest_pid 3)"),
    pause("freeze", "the freezer", f"echo 1 >{VM}/cgroup.freeze", f"echo 0 >{VM}/cgroup.freeze"),
    Kind("big-lock", "VMM lock", "qemu-system", LONG, work="port", is_fifo=False, least_us=4 * MS,
         # The monitor takes 90 ms to echo this command, so only its last key is left for later.
         host=Scripts(before="mkfifo /tmp/dump; printf %s 'pmemsave 0 4096 \"/tmp/dump\"' >/tmp/guest3.monitor.in; usleep 200000",
                      after="rm /tmp/dump"),
         during="monitor 3 ''; usleep {size_us}; cat /tmp/dump >/dev/null"),
    Kind("host-swap", "host memory", "swap", LONG, work="old-memory", least_faults=20, least_us=1 * MS,
         host=Scripts(before=f"swapon /dev/nullb0; guest_pid 3 >{OTHER}/cgroup.procs",
                      ready=f"guest_pid 3 >{VM}/cgroup.procs; echo 400K >{OTHER}/memory.reclaim || true",
                      after="swapoff /dev/nullb0")),
    Kind("first-touch", "host memory", "first touch", LONG, work="new-memory", least_faults=1500,
         guest=Scripts(ready="head -c 12000000 /dev/zero >>/tmp/used")),
    Kind("host-memory-high", "host memory", "memory.high", LONG, work="new-memory", least_us=40 * MS,
         guest=Scripts(ready="head -c 12000000 /dev/zero >>/tmp/used"), is_fifo=False,
         during=f"echo $(($(cat {VM}/memory.current) - 2000000)) >{VM}/memory.high",
         host=Scripts(after=f"echo max >{VM}/memory.high")),
    Kind("guest-memory-high", "guest memory", "memory.high", LONG, work="new-memory", profile="memory",
         guest=Scripts(ready=f"tail -n 1 /tmp/actors >{BOX}/cgroup.procs; echo 3900000 >{BOX}/memory.high",
                       after=f"echo max >{BOX}/memory.high")),
    Kind("dirty-log", "host memory", "dirty", LONG, work="old-memory", is_fifo=False,
         during="monitor 3 'migrate_set_parameter max-bandwidth 1'; monitor 3 'migrate -d \"exec:cat >/dev/null\"'",
         host=Scripts(after="monitor 3 migrate_cancel; sleep 0.3")),
    Kind("balloon", "host memory", "the VMM|first touch", (200 * MS, 200 * MS), work="new-memory", is_fifo=False,
         least_faults=1000, least_us=4 * MS, during="monitor 3 'balloon 500'; usleep 100000; monitor 3 'balloon 512'"),
    # It takes two scans to merge a page.
    Kind("ksm", "host memory", "copy on write", LONG, work="old-memory", least_faults=1000,
         host=Scripts(ready=f"cd {KSM}; echo 1000000 >pages_to_scan; scans=$(($(cat full_scans) + 2)); echo 1 >run; "
                      "until [ $(cat full_scans) -ge $scans ]; do usleep 10000; done; echo 0 >run; cd /lab",
                      after=f"echo 2 >{KSM}/run; echo 0 >{KSM}/run")),
    Kind("compaction", "host memory", "{culprit}", (200 * MS, 200 * MS), work="old-memory", is_fifo=True,
         least_faults=200, least_us=1 * MS,
         during="(printf {culprit} >/proc/self/comm; echo 1 >/proc/sys/vm/compact_memory)"),
    disk("slow-backend", "disk-b"),
    disk("host-device", "disk-c"),
    disk("disk-throttle", "disk-a",
         Scripts(before="monitor 3 'block_set_io_throttle fast 0 0 0 20 0 0'",
                 after="monitor 3 'block_set_io_throttle fast 0 0 0 0 0 0'")),
    Kind("io-thread-quota", "throttled", "IO disk", (50 * MS, 200 * MS), work="disk-a", profile="io",
         host=thread_quota(IO_THREAD)),
    Kind("vhost-starved", "host task", "{culprit}", LONG, Spike("host", "task", 20), work="ask",
         victim_side="host", is_fifo=True),
    Kind("halt-polling", "halt polling", "", (100 * MS, 100 * MS), is_delay=False, vcpus=1,
         host=Scripts(ready=f"echo 5000000 | tee {HALT_POLL} >{HALT_POLL}_grow_start",
                      after=f"echo 200000 >{HALT_POLL}; echo 10000 >{HALT_POLL}_grow_start")),
    Kind("lock-holder", "lock holder preempted", "", LONG, work="spinlock", profile="locks", vcpus=2,
         is_fifo=False, least_us=300),
    Kind("ipi-target", "IPI target preempted", "", LONG, work="flush", vcpus=2, is_fifo=False, least_us=500),
    storm("port-storm", "port 0x71"),
    storm("mmio-storm", "0xfed000f0"),
    replace(storm("msr-storm", "MSR 0x1b"), coarse_culprit="msr"),
]


def fifo(thread: str, priority: int) -> str:
    return f"lab-incident lab fifo {thread} {priority}"


def packets(name: str, cause: str, culprit: str, least_size_us: int, vhost_priority: int = 60) -> Kind:
    """The vCPU is at FIFO 50 and the client at 80, so the recorder on the lab's one CPU delays neither."""
    return Kind(name, cause, culprit, (least_size_us, 150 * MS), work="packets", profile="net", is_fifo=True,
                host=Scripts(ready=fifo(VHOST, vhost_priority), after=fifo(VHOST, 0)))


VHOST = "$(vhost_net_thread 3)"
NEIGHBOUR = "$(vcpu_threads 4)"

NETWORK_CONTROL = replace(packets("control", "", "", 100 * MS), is_delay=False)

NETWORK_KINDS = [
    replace(packets("vhost-starved", "host task", "{culprit}", 10 * MS, vhost_priority=10),
            spike=Spike("host", "task", 20)),
    # A few packets a second would never use up the smallest quota.
    replace(packets("vhost-throttled", "throttled", "vhost", 80 * MS), host=thread_quota(VHOST), hits_both_ways=True,
            during="ping -q -c 100 -i 0.001 10.0.0.2 >/dev/null"),
    replace(packets("vcpu-preempted", "host task", "{culprit}", 500 * US), spike=Spike("host", "task", 55)),
    replace(packets("softirq-storm", "guest interrupt", "NET_RX", 500 * US), spike=Spike("guest", "softirq")),
    # A turn of this loop takes some 15 instructions.
    replace(packets("busy-server", "guest task", "redis-server", 25 * MS), client="redis",
            during="redis-cli -h 10.0.0.2 eval 'for i = 1, {size_us} * 60 do end' 0 >/dev/null"),
    replace(packets("noisy-neighbour", "other VM", "{culprit}", 25 * MS),
            during=f"{fifo(NEIGHBOUR, 55)}; in_guest 4 \"lab-incident batch hog $(({{size_us}} / 1000)) 0\"; "
                   + fifo(NEIGHBOUR, 0)),
]
