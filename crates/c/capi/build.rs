//! Names the library as it is installed, and keeps it mapped, since threads keep its last errors.

fn main() {
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libmqseal.so,-z,nodelete");
}
