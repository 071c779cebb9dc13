//! Keeps the library mapped once it is loaded. MQ may unload an exit after each connection,
//! which would throw away the keys and leave `atexit` pointing at nothing.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
}
