//! The index, the search for ties and `reach`, against a plain matcher that tries every name.

use fastrand::Rng;
use mqseal_policy::{Kind, Wildcards};

use crate::{rule, with_rules};

struct Sketch {
    pattern: String,
    except: Option<String>,
}

#[test]
fn random_policies_cover_what_a_plain_matcher_says() {
    let mut rng = Rng::with_seed(5);
    let names = names(5);
    let (mut ties, mut covered, mut wholes) = (0, 0, 0);
    for _ in 0..400 {
        let sketches: Vec<_> = (0..3)
            .map(|_| Sketch {
                pattern: pattern(&mut rng, &["a", "b", "a*", "*b", "*", "+"]),
                except: rng.bool().then(|| pattern(&mut rng, &["a", "b", "*"])),
            })
            .collect();
        let text = sketches.iter().enumerate().map(|(number, Sketch { pattern, except })| {
            let except = except.iter().map(|except| format!("'{except}'")).collect::<String>();
            rule(&number.to_string(), &format!("topics = ['{pattern}']\nexcept = [{except}]"))
        });
        let text: String = text.collect();
        let policy = match with_rules(&text) {
            Ok(policy) => policy,
            Err(error) => {
                let witness = error.cause.rsplit('"').nth(1).unwrap();
                assert!(fitting(&sketches, witness).len() > 1, "{error}\n{text}");
                ties += 1;
                continue;
            }
        };
        let filter = pattern(&mut rng, &["a", "b", "+"]);
        let reach = policy.reach(Kind::Topic, &filter, Wildcards::IbmMq);
        wholes += usize::from(reach.whole.is_some());
        for name in &names {
            let fits = fitting(&sketches, name);
            assert!(fits.len() < 2 || fits[0].0 != fits[1].0, "a tie on {name}\n{text}");
            let expected = fits.first().map(|(_, number)| number.to_string());
            let found = policy.rule_for_topic(name).map(|rule| rule.name.clone());
            assert_eq!(found, expected, "{name}\n{text}");
            covered += usize::from(found.is_some());
            if matches(&filter, name) {
                let reached = |name| reach.rules.iter().any(|rule| rule.name == name);
                assert!(found.clone().is_none_or(reached), "{filter} {name}\n{text}");
                assert!(reach.whole.iter().all(|whole| Some(&whole.name) == found.as_ref()));
            }
        }
    }
    assert!(ties > 30 && covered > 3000 && wholes > 10, "{ties} {covered} {wholes}");
}

fn pattern(rng: &mut Rng, choices: &[&str]) -> String {
    let mut segments: Vec<_> =
        (0..rng.usize(1..4)).map(|_| *rng.choice(choices).unwrap()).collect();
    if rng.u8(..4) == 0 {
        *segments.last_mut().unwrap() = "#";
    }
    segments.join("/")
}

fn names(length: usize) -> Vec<String> {
    let shorter = if length == 1 { Vec::new() } else { names(length - 1) };
    let stems = shorter.into_iter().chain([String::new()]);
    stems.flat_map(|stem| ['a', 'b', '/'].map(|last| format!("{stem}{last}"))).collect()
}

/// The strength and number of each rule that fits, strongest first.
fn fitting(sketches: &[Sketch], name: &str) -> Vec<((bool, usize), usize)> {
    let fits = sketches.iter().zip(0..).filter(|(Sketch { pattern, except }, _)| {
        matches(pattern, name) && !except.iter().any(|except| matches(except, name))
    });
    let strength =
        |pattern: &str| pattern.find(['*', '+', '#']).map_or((true, 0), |literal| (false, literal));
    let mut fits: Vec<_> =
        fits.map(|(sketch, number)| (strength(&sketch.pattern), number)).collect();
    fits.sort_by(|a, b| b.cmp(a));
    fits
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((first, rest)) = pattern.split_at_checked(1) else { return name.is_empty() };
    match first {
        "/" if rest == "#" && name.is_empty() => true,
        "*" | "#" => (0..=name.len()).any(|skip| matches(rest, &name[skip..])),
        "+" => matches(rest, &name[name.find('/').unwrap_or(name.len())..]),
        _ => name.strip_prefix(first).is_some_and(|name| matches(rest, name)),
    }
}
