//! The real binary against host trees, servers and recordings.

#![allow(clippy::unwrap_used, reason = "helpers fail a test by panicking")]

mod agent;
mod config;
mod discovery;
mod doctor;
#[cfg(feature = "drill")]
mod drill;
mod faults;
mod forecast;
mod kubelet_api;
mod lab;
mod own_limits;
mod page_cause;
mod platforms;
mod pods;
mod pods_agent;
mod pods_stuck;
mod pods_threats;
mod pods_watch;
mod prometheus;
mod publish;
mod real_incident;
mod recommend;
mod recommend_safety;
mod recorded_configs;
mod recorded_loop;
mod recorded_victims;
mod recorder;
mod released;
mod replay;
mod replay_fleet;
mod replay_input;
mod replay_recording;
mod replay_server;
mod replay_stock;
mod restated;
mod simulate;
mod simulate_input;
mod simulate_model;
mod simulate_output;
mod simulate_relief;
mod status;
mod status_agent;
mod targets;
mod usage;
mod web;
mod week;
mod why;
mod why_coverage;
mod why_events;
mod why_pasted;
mod why_prometheus;
mod why_review;
