//! What every other folder needs: text, input, failures, progress and tables.

pub mod failure;
pub mod input;
pub mod number;
pub mod program;
pub mod progress;
pub mod text;
pub mod window;
pub mod yaml;
