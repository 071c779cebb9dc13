//! The selector language: parser, evaluator and planner.

#![forbid(unsafe_code)]
