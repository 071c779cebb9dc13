//! A private ActiveMQ broker.
