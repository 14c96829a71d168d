//! Payload bytes that depend on their position and on every byte of their message's header.

use crate::message::HEADER_LEN;

const WORD: usize = size_of::<u64>();

#[derive(Debug, Clone, Copy)]
pub struct Payload {
    seed: u64,
}

impl Payload {
    pub fn following(header: &[u8; HEADER_LEN]) -> Self {
        let words = header.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        Self { seed: words.fold(1, |seed, word| scramble(seed ^ word)) }
    }

    /// Writes the bytes that belong at `position` and after.
    pub fn fill(self, position: usize, out: &mut [u8]) {
        let (mut index, skipped) = (position / WORD, position % WORD);
        let (head, rest) = out.split_at_mut(out.len().min(WORD - skipped));
        head.copy_from_slice(&self.word(index)[skipped..][..head.len()]);
        let (words, tail) = rest.as_chunks_mut();
        for word in words {
            index += 1;
            *word = self.word(index);
        }
        tail.copy_from_slice(&self.word(index + 1)[..tail.len()]);
    }

    pub fn matches(self, position: usize, bytes: &[u8]) -> bool {
        const STEP: usize = 1024;
        let mut expected = [0; STEP];
        bytes.chunks(STEP).zip((position..).step_by(STEP)).all(|(piece, position)| {
            let expected = &mut expected[..piece.len()];
            self.fill(position, expected);
            piece == expected
        })
    }

    fn word(self, index: usize) -> [u8; WORD] {
        scramble(self.seed.wrapping_add(index as u64)).to_le_bytes()
    }
}

/// One to one, so different inputs never give the same word.
fn scramble(value: u64) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    let value = (value ^ (value >> 32)).wrapping_mul(ODD);
    let value = (value ^ (value >> 29)).wrapping_mul(ODD);
    value ^ (value >> 32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_match_at_their_own_position_only_however_they_are_cut() {
        let payload = Payload::following(&[7; HEADER_LEN]);
        let mut bytes = [0; 3000];
        payload.fill(0, &mut bytes);
        for cut in 0..40 {
            assert!(payload.matches(0, &bytes[..cut]) && payload.matches(cut, &bytes[cut..]));
            assert!(!payload.matches(cut + 1, &bytes[cut..]));
            assert!(!payload.matches(cut + WORD, &bytes[cut..]));
        }
    }
}
