//! What each command's `--help` shows: its usual flags, and examples. The reference has every flag.

pub(super) struct HelpPage {
    pub command: &'static str,
    /// The long names, with spaces between them.
    pub flags: &'static str,
    /// Each has what it does, and what follows the command's name.
    pub examples: &'static [(&'static str, &'static str)],
}

pub(super) const PAGES: [HelpPage; 17] = [
    HelpPage {
        command: "nodes",
        flags: "selector report prometheus from-prometheus silence eviction-hard context",
        examples: &[
            ("Check the whole cluster", ""),
            (
                "Check one pool, and write an HTML report",
                "-l karpenter.sh/nodepool=web --report fleet.html",
            ),
            (
                "See how the nodes would stand under another threshold",
                "'--eviction-hard=memory.available<1Gi'",
            ),
        ],
    },
    HelpPage {
        command: "top",
        flags: "selector local prometheus demo scenario recording since speed rate context",
        examples: &[
            ("Watch every node", ""),
            ("Watch one node", "web-17"),
            ("Try it with no cluster", "--demo"),
        ],
    },
    HelpPage {
        command: "relieve",
        flags: "yes wait undo growth-window context",
        examples: &[
            ("Show the plan, and change nothing", "web-17"),
            ("Carry it out", "web-17 --yes"),
            ("Let new pods onto the node again", "web-17 --undo"),
        ],
    },
    HelpPage {
        command: "controller",
        flags: "act max-moves max-workload-moves max-culprit-moves wave-size remove-taints \
                web.listen-address context",
        examples: &[
            ("Only record what it would do", ""),
            (
                "Move pods, but at most five in an hour",
                "--act --max-moves 5",
            ),
        ],
    },
    HelpPage {
        command: "why",
        flags: "namespace all-namespaces since until report markdown pods-file events-file \
                prometheus recording context",
        examples: &[
            (
                "Explain the deaths of one Deployment",
                "-n shop deploy/cart",
            ),
            ("Review the week", "-A --since 7d --report week.html"),
            (
                "Explain what `kubectl describe pod` printed",
                "--pods-file described.txt",
            ),
        ],
    },
    HelpPage {
        command: "workloads",
        flags: "namespace all-namespaces filename patch since report markdown prometheus context",
        examples: &[
            (
                "See which of a namespace's workloads are at risk",
                "-n shop",
            ),
            (
                "Get a patch with the sizes for one",
                "-n shop deploy/cart --patch",
            ),
            (
                "Check manifests before they are merged",
                "-n shop -f manifests.yaml",
            ),
        ],
    },
    HelpPage {
        command: "status",
        flags: "node agent-url kubelet-url eviction-hard context",
        examples: &[
            ("Look at a node of the cluster", "web-17"),
            (
                "Ask the agent on this machine, which has a forecast",
                "--agent-url",
            ),
        ],
    },
    HelpPage {
        command: "config",
        flags: "node kubelet-url kubelet-config context",
        examples: &[
            ("Show a node's settings", "web-17"),
            (
                "Show what a file would make of this machine's",
                "--kubelet-config new.yaml",
            ),
        ],
    },
    HelpPage {
        command: "doctor",
        flags: "no-host node-size sarif agents usage silence context",
        examples: &[
            ("Check a node", "build-3"),
            ("See what fills its disks", "build-3 --usage"),
            ("Check the settings in a repository", "--no-host ."),
            ("Check that every node has a working agent", "--agents"),
        ],
    },
    HelpPage {
        command: "pods",
        flags: "node namespace signal terminating growth-window kubelet-url from-prometheus \
                context",
        examples: &[
            ("List a node's pods in the order of eviction", "node/web-17"),
            ("See where one pod stands", "shop/cart-7d9f-x2k4p"),
            (
                "See what keeps pods from going",
                "node/web-17 --terminating",
            ),
        ],
    },
    HelpPage {
        command: "agent",
        flags: "web.listen-address web.config.file kubelet-url record publish node-name silence",
        examples: &[
            ("Serve this machine's metrics on 127.0.0.1:10147", ""),
            (
                "Also watch the pods, and keep a recording",
                "--kubelet-url https://127.0.0.1:10250 --record DIR",
            ),
        ],
    },
    HelpPage {
        command: "cleanup",
        flags: "namespace delete list archive older-than keep reason exclude-namespace context",
        examples: &[
            ("Count the Failed pods of every namespace", ""),
            (
                "Remove old ones, and keep a copy",
                "--older-than 24h --delete --archive pods.jsonl",
            ),
        ],
    },
    HelpPage {
        command: "simulate",
        flags: "list print from-node compare relieve report junit eviction-hard kubelet-config",
        examples: &[
            ("List the built-in scenarios", "--list"),
            (
                "Play one, and write an HTML report",
                "memory-leak --report leak.html",
            ),
            (
                "Try another threshold",
                "memory-leak --compare '--eviction-hard=memory.available<1Gi'",
            ),
        ],
    },
    HelpPage {
        command: "demo",
        flags: "web.listen-address",
        examples: &[("Serve eight simulated nodes on 127.0.0.1:10147", "")],
    },
    HelpPage {
        command: "replay",
        flags: "since until node selector prometheus current-config kubelet-config fail-on report",
        examples: &[
            (
                "Replay last week of the whole cluster under new settings",
                "--kubelet-config new.yaml",
            ),
            ("See one node's timeline", "--node web-17 --since 6h"),
            ("Replay an agent's recording", "/var/lib/evictcast"),
        ],
    },
    HelpPage {
        command: "recommend",
        flags: "selector since prometheus current-config platform write report markdown",
        examples: &[
            (
                "Propose settings for one pool",
                "-l pool=general --platform karpenter",
            ),
            (
                "Save the changes to a pool's file",
                "-l pool=general --current-config pool.yaml \
                --write changes.yaml",
            ),
        ],
    },
    HelpPage {
        command: "drill",
        flags: "headroom cross hold yes",
        examples: &[
            (
                "Show the plan for bringing a disk near its threshold",
                "nodefs.available --headroom 1%",
            ),
            ("Do it", "nodefs.available --headroom 1% --yes"),
        ],
    },
];
