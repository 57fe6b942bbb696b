//! Hides the values of secrets in what a program prints.

use memchr::memmem;
use parking_lot::RwLock;

/// A shorter secret is not masked. Its text would appear in logs by chance, and masking it there would give it away.
const SHORTEST_MASKED: usize = 6;

/// Each line of each secret, longest first, so that masking a part never leaves the rest of a longer one visible.
#[derive(Debug, Default)]
pub struct Mask(RwLock<Vec<String>>);

impl Mask {
    /// Earlier values stay masked, because a program may still hold a secret that has been rotated.
    pub fn add<'a>(&self, values: impl IntoIterator<Item = &'a Vec<u8>>) {
        let mut known = self.0.write();
        for value in values {
            let text = String::from_utf8_lossy(value);
            known.extend(
                text.trim_start_matches('\u{feff}')
                    .lines()
                    .map(str::trim)
                    .filter(|line| line.len() >= SHORTEST_MASKED)
                    .map(str::to_owned),
            );
        }
        known.sort_by(|one, other| (other.len(), other).cmp(&(one.len(), one)));
        known.dedup();
    }

    pub fn apply(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for secret in &*self.0.read() {
            if text.contains(secret) {
                text = text.replace(secret, "[secret]");
            }
        }
        text
    }

    /// The length of the longest secret, in bytes.
    pub(crate) fn longest(&self) -> usize {
        self.0.read().first().map_or(0, String::len)
    }

    /// Moves a cut in `text` so that it divides no secret. The result is never zero, unless `cut` is.
    pub(crate) fn cut_between_secrets(&self, text: &[u8], mut cut: usize) -> usize {
        let secrets = self.0.read();
        let divided_at = |cut: usize| {
            secrets.iter().find_map(|secret| {
                let from = cut.saturating_sub(secret.len() - 1);
                let around = &text[from..text.len().min(cut + secret.len() - 1)];
                memmem::find(around, secret.as_bytes()).map(|at| from + at..from + at + secret.len())
            })
        };
        while let Some(secret) = divided_at(cut) {
            if secret.start == 0 {
                return secret.end;
            }
            cut = secret.start;
        }
        cut
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_of_a_secret_is_masked() {
        let mask = Mask::default();
        mask.add(&[b"hunter2\n".to_vec(), b"hunter2-long\nsecond line".to_vec(), b"on".to_vec()]);
        assert_eq!(mask.apply("on hunter2-long, hunter2, second line"), "on [secret], [secret], [secret]");
    }
}
