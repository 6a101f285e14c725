/* Puts code that runs together in one place.

   The kernel maps 64 KiB around each page that is used, so the agent's functions would otherwise
   bring most of the other commands into memory with them. The patterns match parts of mangled
   names, and a function goes to the first that fits it. One that fits none, or the wrong one, costs
   only memory. `cargo bench --bench cost` shows how much. */
SECTIONS {
  .text.apart : {
    /* What every command runs, whichever module or type it is named for */
    *(.text*12clap_builder7builder* .text*12clap_builder6parser* .text*12augment_args*
      .text*4Once* .text*8OnceLock* .text*8grow_one* .text*11RawVecInner* .text*7type_id*
      .text*13drop_in_place* .text*9drop_slow* .text*begin_short_backtrace* .text*8findings*
      .text*4sort*8OsString* .text*4http11connections* .text*8AnyValue* .text*10MetricType*
      .text*18trim_start_matches* .text*ReNt*7Display3fmt* .text*6Option*7clients7kubelet*
      .text*5watch*9PodReport* .text*8VecDeque*9Timestamp* .text*5btree*6Option*6String*)
    /* Help and usage */
    *(.text*12clap_builder6output* .text*12clap_builder5error* .text*6strsim*)
    /* cleanup */
    *(.text*9evictcast7cleanup* .text*kube_client* .text*kube_core* .text*k8s_openapi*
      .text*jsonpath* .text*4pest* .text*5regex* .text*regex_* .text*aho_corasick* .text*serde_value*
      .text*tower* .text*2h2* .text*hyper_util*6client* .text*hyper_rustls* .text*hyper_timeout*
      .text*futures_util* .text*6Census* .text*6memmem*)
    /* The other commands */
    *(.text*3sim* .text*6replay* .text*replay_fleet* .text*5drill* .text*5usage* .text*schemars*
      .text*cgroups_rs* .text*4zbus* .text*5prost* .text*3csv* .text*7inflate* .text*6report3run*
      .text*5fleet* .text*6report4pods* .text*6doctor* .text*3cli6output* .text*9run_files*
      .text*8simulate* .text*8manifest*saphyr* .text*saphyr*8manifest* .text*6render*)
    /* Panics and errors */
    *(.text*5gimli* .text*addr2line* .text*backtrace_rs* .text*rustc_demangle* .text*9panicking*
      .text*annotate_snippets* .text*5Debug3fmt* .text*Debug$GT$3fmt* .text*4jiff*5error*)
    *libgcc_eh*:*(.text)
    /* TLS and passwords */
    *(.text*rustls* .text*webpki* .text*4ring* .text*bcrypt* .text*4http6config* .text*7of_file*)
    *libring-*:*(.text .text.*)
    /* Parts of the C library for formatting, wide text, locales and names */
    *libc.a:*printf*(.text) *libc.a:strto[dfl]*(.text) *libc.a:*strftime*(.text)
    *libc.a:gconv*(.text) *libc.a:w[cf]*(.text) *libc.a:*gettext*(.text) *libc.a:*locale*(.text)
    *libc.a:loadmsgcat*(.text) *libc.a:str*case*(.text .text.*) *libc.a:res[_o]*(.text)
    *libc.a:ns[s_c]*(.text) *libc.a:files-*(.text) *libc.a:dns-*(.text) *libc.a:*addr*(.text)
    /* The recorder */
    *(.text*7history* .text*8recorder*)
    /* The kubelet's API */
    *(.text*6client* .text*7clients* .text*4pods* .text*3pod* .text*9pod_watch* .text*8PodWatch*
      .text*5stuck* .text*7victims* .text*7leaders* .text*6traces* .text*8manifest* .text*4jiff*
      .text*9jiff_core* .text*7strtime* .text*14poll_read_body* .text*6decode*)
    /* A kubelet's settings */
    *(.text*saphyr* .text*granit* .text*8smallvec* .text*4toml* .text*toml_de* .text*toml_parser*
      .text*encoding_rs* .text*15config_as_flags* .text*8packaged* .text*4glob*)
    *(.text*serde*)
    /* Sorts and rebalancing, of which each type has its own, and which short lists do not reach */
    *(.text._R*5slice4sort* .text*4sort8unstable* .text*BalancingContext*)
  }
} INSERT AFTER .text;

SECTIONS {
  .rodata.apart : { *libring-*:*(.rodata .rodata.*) *(.rodata*encoding_rs*) }
} INSERT AFTER .rodata;
