//! Writes DLLs that have tables and no code.

pub(crate) const X64: u16 = 0x8664;
pub(crate) const ARM64: u16 = 0xaa64;

/// The one section starts here, both in the file and in memory.
const START: usize = 0x200;

struct Image(Vec<u8>);

impl Image {
    /// Appends bytes, and gives their address.
    fn add(&mut self, bytes: &[u8]) -> u32 {
        self.0.resize(self.0.len().next_multiple_of(8), 0);
        let address = self.end();
        self.0.extend_from_slice(bytes);
        address
    }

    fn words(&mut self, words: &[u32]) -> u32 {
        self.add(
            &words
                .iter()
                .flat_map(|word| word.to_le_bytes())
                .collect::<Vec<_>>(),
        )
    }

    fn text(&mut self, text: &str) -> u32 {
        self.add(format!("{text}\0").as_bytes())
    }

    fn end(&self) -> u32 {
        self.0.len().try_into().unwrap()
    }

    fn set(&mut self, at: usize, words: &[u32]) {
        for (index, word) in words.iter().enumerate() {
            self.0[at + 4 * index..][..4].copy_from_slice(&word.to_le_bytes());
        }
    }
}

/// A DLL with one export, and one import from each of some DLLs.
pub(crate) fn dll(machine: u16, export: &str, imports: &[(&str, &str)]) -> Vec<u8> {
    let mut image = Image(vec![0; START]);
    let exports = image.words(&[0; 10]);
    let name = image.text(export);
    let (functions, names, ordinals) = (image.words(&[1]), image.words(&[name]), image.words(&[0]));
    image.set(START, &[0, 0, 0, name, 1, 1, 1, functions, names, ordinals]);
    let exports_length = image.end() - exports;
    let mut descriptors = Vec::new();
    for (library, symbol) in imports {
        let hinted = image.text(&format!("\0\0{symbol}"));
        let thunks = image.words(&[hinted, 0, 0, 0]);
        descriptors.extend([thunks, 0, 0, image.text(library), thunks]);
    }
    descriptors.extend([0; 5]);
    let imports = image.words(&descriptors);
    let (start, end) = (u32::try_from(START).unwrap(), image.end());

    image.0[..2].copy_from_slice(b"MZ");
    image.set(0x3c, &[0x40]);
    // The signature, one section, an optional header of 240 bytes, and the flags of a DLL.
    image.set(
        0x40,
        &[
            0x4550,
            u32::from(machine) | 1 << 16,
            0,
            0,
            0,
            240 | 0x2022 << 16,
            0x20b,
        ],
    );
    image.set(
        0x58 + 108,
        &[16, exports, exports_length, imports, end - imports],
    );
    image.0[0x58 + 240..][..6].copy_from_slice(b".rdata");
    image.set(0x58 + 248, &[end - start, start, end - start, start]);
    image.0
}
