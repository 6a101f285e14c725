/* Puts code that runs together in one place.

   The kernel maps 64 KiB around each page that is used, so the agent's functions would otherwise
   bring most of the other commands into memory with them. The patterns match parts of mangled
   names, and a function goes to the first that fits it. One that fits none, or the wrong one, costs
   only memory. `cargo bench --bench cost` shows how much. */
SECTIONS {
  .text.apart : {
    /* What every command runs, whichever module or type it is named for */
    *(.text*clap_builder* .text*4Once* .text*8OnceLock* .text*8grow_one* .text*9evictcast4main*
      .text*8findings* .text*13drop_in_place* .text*9drop_slow* .text*begin_short_backtrace*
      .text*11RawVecInner* .text*4sort*8OsString* .text*7type_id* .text*4http11connections*)
    /* cleanup */
    *(.text*9evictcast7cleanup* .text*kube_client* .text*kube_core* .text*k8s_openapi*
      .text*jsonpath* .text*4pest* .text*5regex* .text*regex_* .text*aho_corasick* .text*serde_value*
      .text*tower* .text*2h2* .text*5proto2h2* .text*hyper_util*6client* .text*hyper_rustls*
      .text*hyper_timeout* .text*futures_util*)
    /* The other commands */
    *(.text*3sim* .text*6replay* .text*replay_fleet* .text*5drill* .text*5usage* .text*schemars*
      .text*cgroups_rs* .text*4zbus* .text*5prost* .text*3csv* .text*7inflate* .text*6report3run*
      .text*6report5fleet* .text*6report4pods* .text*6doctor* .text*3cli6output* .text*9run_files*
      .text*8simulate* .text*8manifest*saphyr* .text*saphyr*8manifest*)
    /* Panics and errors */
    *(.text*5gimli* .text*addr2line* .text*backtrace_rs* .text*rustc_demangle*
      .text*annotate_snippets* .text*5Debug3fmt* .text*4jiff*5error*)
    /* TLS and passwords */
    *(.text*rustls* .text*webpki* .text*4ring* .text*bcrypt* .text*4http6config*)
    *libring-*:*(.text .text.*)
    /* Parts of the C library for wide text, locales and names */
    *libc.a:*wprintf*(.text) *libc.a:strto[dfl]*(.text) *libc.a:gconv*(.text) *libc.a:wcs*(.text)
    *libc.a:*strftime*(.text) *libc.a:res[_o]*(.text) *libc.a:ns[s_c]*(.text) *libc.a:files-*(.text)
    /* The recorder */
    *(.text*7history* .text*8recorder*)
    /* The kubelet's API */
    *(.text*7clients* .text*4pods* .text*9pod_watch* .text*8manifest* .text*5hyper6client* .text*4jiff*)
    /* Settings files */
    *(.text*saphyr* .text*granit* .text*4toml* .text*toml_de* .text*toml_parser* .text*encoding_rs*)
    *(.text*serde*)
    /* Sorts, of which there is one for each type, and which short lists do not reach */
    *(.text._R*5slice4sort*)
  }
} INSERT AFTER .text;
