//! Every function of version 1, with wrong arguments and with right ones.

use std::ffi::{CStr, CString, c_char};
use std::ptr::{from_mut, from_ref};

use libloading::Library;
use mqseal_tests::{Site, installed, root};

const BAD_ARGUMENT: i32 = 1;

/// Version 1's structures, in which every field but `verb` and `is_topic` takes one word.
type Call = [usize; 7];
type Property = [usize; 7];
type Message = [usize; 6];

struct Abi(Library);

impl Abi {
    fn new() -> Self {
        // SAFETY: it is the library under test.
        Self(unsafe { Library::new(installed("lib/libmqseal.so")) }.unwrap())
    }

    /// Every argument is a pointer, and a function ignores those that it does not take.
    fn raw(&self, name: &str, arguments: &[usize]) -> usize {
        let mut all = [0; 5];
        all[..arguments.len()].copy_from_slice(arguments);
        type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize) -> usize;
        // SAFETY: each argument is null or points to what the header asks for.
        unsafe {
            self.0.get::<Function>(&*format!("mqseal_{name}")).unwrap()(
                all[0], all[1], all[2], all[3], all[4],
            )
        }
    }

    fn call(&self, name: &str, arguments: &[usize]) -> i32 {
        self.raw(name, arguments) as i32
    }

    /// Calls a function whose last argument is the place for a new object.
    fn make(&self, name: &str, arguments: &[usize]) -> Result<usize, i32> {
        let mut object = 1;
        let status = self.call(name, &[arguments, &[at_mut(&mut object)]].concat());
        assert_eq!(status == 0, object != 0);
        if status == 0 { Ok(object) } else { Err(status) }
    }

    fn text(&self, name: &str, arguments: &[usize]) -> String {
        // SAFETY: these functions return a string.
        unsafe { CStr::from_ptr(self.raw(name, arguments) as *const c_char) }
            .to_str()
            .unwrap()
            .into()
    }

    fn load(&self, site: &Site) -> usize {
        self.make("load", &[text(&CString::new(site.policy().to_str().unwrap()).unwrap())]).unwrap()
    }
}

fn at<T>(value: &T) -> usize {
    from_ref(value).expose_provenance()
}

fn at_mut<T>(value: &mut T) -> usize {
    from_mut(value).expose_provenance()
}

fn text(text: &CStr) -> usize {
    text.as_ptr().expose_provenance()
}

fn call(verb: usize, user: &CStr) -> Call {
    [56, verb, text(c"PAY"), text(user), 0, 0, 0]
}

fn message(properties: &[Property], payload: &[u8]) -> Message {
    [
        48,
        0,
        properties.as_ptr().expose_provenance(),
        properties.len(),
        payload.as_ptr().expose_provenance(),
        payload.len(),
    ]
}

fn payload(message: &Message) -> Vec<u8> {
    // SAFETY: the library filled it in, and its object is alive.
    unsafe { std::slice::from_raw_parts(message[4] as *const u8, message[5]) }.into()
}

fn with<const N: usize>(mut fields: [usize; N], index: usize, value: usize) -> [usize; N] {
    fields[index] = value;
    fields
}

#[test]
fn null_and_wrong_arguments_get_an_error() {
    let (abi, site) = (Abi::new(), Site::new(crate::RULES));
    let (policy, put, get) = (abi.load(&site), call(1, c"app"), call(2, c"app"));
    let amount: Property = [56, text(c"amount"), 4, 250, 0, 0, 0];
    let (sent, mut stored, mut spare) =
        (message(std::slice::from_ref(&amount), b"body"), message(&[], b""), [48usize; 6]);
    let sealed = abi.make("seal", &[policy, at(&put), at(&sent)]).unwrap();
    assert_eq!(abi.call("sealed_message", &[sealed, at_mut(&mut stored)]), 0);
    let opened = abi.make("open", &[policy, at(&get), at(&stored)]).unwrap();
    let (selector, result) =
        (abi.make("selector_parse", &[text(c"amount = 250")]).unwrap(), at_mut(&mut spare));
    let path = CString::new(site.policy().to_str().unwrap()).unwrap();

    let fallible: [(&str, &[usize]); 10] = [
        ("sealed_message", &[sealed, result]),
        ("deliver", &[opened, result]),
        ("load", &[text(&path), result]),
        ("is_covered", &[policy, at(&get), result]),
        ("authorize", &[policy, at(&get)]),
        ("seal", &[policy, at(&put), at(&sent), result]),
        ("quarantine", &[policy, at(&get), at(&stored), text(c"why"), result]),
        ("open", &[policy, at(&get), at(&stored), result]),
        ("selector_parse", &[text(c"a = 1"), result]),
        ("matches", &[opened, selector, result]),
    ];
    for (name, arguments) in fallible {
        for index in 0..arguments.len() {
            let mut arguments = arguments.to_vec();
            arguments[index] = 0;
            assert_eq!(abi.call(name, &arguments), BAD_ARGUMENT, "{name} without argument {index}");
            assert!(abi.text("last_error", &[]).contains("NULL"));
        }
        assert_eq!(abi.call(name, arguments), 0, "{name}");
    }
    let frees = ["policy_free", "sealed_free", "opened_free", "selector_free"];
    frees.iter().for_each(|name| _ = abi.raw(name, &[0]));
    assert_eq!((abi.text("sealed_queue", &[0]), abi.call("abi_version", &[])), (String::new(), 2));
    let header = std::fs::read_to_string(root().join("tests/fixtures/1/c/mqseal.h")).unwrap();
    let declared = header.lines().filter(|line| {
        !line.trim().starts_with("//") && line.contains('(') && line.contains("mqseal_")
    });
    assert_eq!(declared.count(), fallible.len() + frees.len() + 3, "a function is not called here");

    let not_utf8 = text(c"\xff");
    for (index, value) in [
        (0, 8),
        (0, 57),
        (0, usize::MAX - 7),
        (1, 0),
        (1, 2),
        (1, 99),
        (2, 0),
        (2, not_utf8),
        (3, not_utf8),
        (5, 1),
        (5, usize::MAX),
    ] {
        assert_eq!(
            abi.make("seal", &[policy, at(&with(put, index, value)), at(&sent)]),
            Err(BAD_ARGUMENT)
        );
    }
    for (index, value) in [(0, 0), (1, not_utf8), (2, 0), (3, usize::MAX), (4, 0), (5, usize::MAX)]
    {
        assert_eq!(
            abi.make("seal", &[policy, at(&put), at(&with(sent, index, value))]),
            Err(BAD_ARGUMENT)
        );
    }
    for wrong in [
        with(amount, 0, 8),
        with(amount, 1, 0),
        with(amount, 2, 99),
        with(amount, 2, 2),
        with(with(amount, 2, 8), 6, 1),
    ] {
        assert_eq!(
            abi.make("seal", &[policy, at(&put), at(&message(&[wrong], b""))]),
            Err(BAD_ARGUMENT)
        );
    }
    assert_eq!(abi.make("open", &[policy, at(&put), at(&stored)]), Err(BAD_ARGUMENT));
    assert_eq!(abi.call("deliver", &[opened, at_mut(&mut [8usize; 6])]), BAD_ARGUMENT);
    assert_eq!(abi.make("load", &[text(c"/no/such/policy.toml")]), Err(2));
    assert_eq!(abi.make("selector_parse", &[text(c"a == 1")]), Err(9));
}

#[test]
fn each_reader_gets_what_the_policy_says_from_any_thread() {
    let (abi, site) = (Abi::new(), Site::new(crate::RULES));
    let policy = abi.load(&site);
    let properties =
        [[56, text(c"amount"), 4, 250, 0, 0, 0], [56, text(c"region"), 8, 0, 0, text(c"EU"), 2]];
    let (sent, mut stored) = (message(&properties, b"SECRET"), message(&[], b""));
    let sealed = abi.make("seal", &[policy, at(&call(1, c"app")), at(&sent)]).unwrap();
    abi.call("sealed_message", &[sealed, at_mut(&mut stored)]);
    assert_eq!(stored[3], 1, "only the clear property is stored");

    let read = |call: Call, stored: &Message| {
        let (opened, mut got) =
            (abi.make("open", &[policy, at(&call), at(stored)])?, message(&[], b""));
        assert_eq!(abi.call("deliver", &[opened, at_mut(&mut got)]), 0);
        let found = (payload(&got), got[3]);
        abi.raw("opened_free", &[opened]);
        Ok(found)
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                (0..50).for_each(|_| {
                    assert_eq!(read(call(2, c"app"), &stored), Ok((b"SECRET".into(), 2)))
                })
            });
        }
    });
    let (groups, mut damaged) = ([text(c"trainees")], payload(&stored));
    assert_eq!(read(call(2, c"mover"), &stored), Ok((damaged.clone(), 1)));
    assert_eq!(read(call(2, c"stranger"), &stored), Err(3));
    assert_eq!(read(with(with(call(2, c"tom"), 4, at(&groups)), 5, 1), &stored), Err(6));
    assert_eq!(read(call(2, c"app"), &sent), Err(7));
    assert!(site.run_with_input(&["inspect", "-"], &damaged).ok().contains("generic"));
    *damaged.last_mut().unwrap() ^= 1;
    assert_eq!(read(call(2, c"app"), &message(&[], &damaged)), Err(7));
    assert_eq!(
        site.run(&["audit", "log", "--action", "get", "--outcome", "ok"]).ok().lines().count(),
        401
    );
}
