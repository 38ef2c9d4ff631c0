//! A sum tree that also knows its least mass above zero.

/// The children of a node. Eight `f64` are a cache line's worth, and a million leaves need seven levels.
const FAN_OUT: usize = 8;

/// How many walks go through the tree side by side, so that their cache misses overlap.
pub(super) const LANES: usize = 64;

type Block = [f64; FAN_OUT];

/// Parents are always recomputed from their children, so the leaves alone decide every bit.
#[derive(Clone)]
pub(super) struct SumTree {
    /// The leaves first. The last level holds only the root.
    sums: Vec<Vec<Block>>,
    /// For each level above the leaves, the least positive mass under each node, or zero.
    least: Vec<Vec<Block>>,
}

impl SumTree {
    /// A bound on the memory for each leaf, with its share of the levels above.
    pub const BYTES_PER_LEAF: u128 = 11;

    pub fn new(leaves: usize) -> Self {
        let mut blocks = vec![leaves.div_ceil(FAN_OUT)];
        while let Some(&nodes @ 2..) = blocks.last() {
            blocks.push(nodes.div_ceil(FAN_OUT));
        }
        blocks.push(1);
        let zeros = |&count: &usize| vec![[0.0; FAN_OUT]; count];
        Self {
            sums: blocks.iter().map(zeros).collect(),
            least: blocks[1..].iter().map(zeros).collect(),
        }
    }

    pub fn total(&self) -> f64 {
        self.sums[self.sums.len() - 1][0][0]
    }

    /// The least mass that is not zero, if any is not.
    pub fn least(&self) -> f64 {
        self.least[self.least.len() - 1][0][0]
    }

    #[inline]
    pub fn masses(&self) -> &[f64] {
        self.sums[0].as_flattened()
    }

    pub fn set(&mut self, leaf: usize, mass: f64) {
        self.sums[0].as_flattened_mut()[leaf] = mass;
        self.refresh(&mut [leaf]);
    }

    /// Sets the masses of many leaves. Of two for one leaf, the later stays.
    pub fn set_all(&mut self, masses: impl Iterator<Item = (usize, f64)>) {
        let mut leaves = [0; LANES];
        let mut count = 0;
        for (leaf, mass) in masses {
            self.sums[0].as_flattened_mut()[leaf] = mass;
            leaves[count] = leaf;
            count += 1;
            if count == LANES {
                self.refresh(&mut leaves);
                count = 0;
            }
        }
        self.refresh(&mut leaves[..count]);
    }

    /// Recomputes everything above some leaves.
    #[inline]
    fn refresh(&mut self, nodes: &mut [usize]) {
        for level in 0..self.least.len() {
            // Stratified draws come in order, so neighbours soon share their parents.
            let mut previous = usize::MAX;
            for node in nodes.iter_mut() {
                *node /= FAN_OUT;
                if *node != previous {
                    previous = *node;
                    let sums = &self.sums[level][*node];
                    let lows = if level == 0 { sums } else { &self.least[level - 1][*node] };
                    let sum = sum(sums);
                    let least = least_positive(lows);
                    self.sums[level + 1].as_flattened_mut()[*node] = sum;
                    self.least[level].as_flattened_mut()[*node] = least;
                }
            }
        }
    }

    /// For each prefix, finds the leaf at which the running sum of masses passes it. The total
    /// must be positive, and so is the mass of every leaf found. The prefixes are used up.
    pub fn find(&self, prefixes: &mut [f64], leaves: &mut [usize]) {
        leaves.fill(0);
        for level in self.sums.iter().rev().skip(1) {
            for (prefix, node) in prefixes.iter_mut().zip(leaves.iter_mut()) {
                *node = *node * FAN_OUT + choose(&level[*node], prefix);
            }
        }
    }
}

#[inline]
fn sum([a, b, c, d, e, f, g, h]: &Block) -> f64 {
    ((a + b) + (c + d)) + ((e + f) + (g + h))
}

#[inline]
fn least_positive(block: &Block) -> f64 {
    // Positive floats are ordered like their bits, and taking one away sends zero to the far end.
    let least = block.iter().fold(u64::MAX, |least, x| least.min(x.to_bits().wrapping_sub(1)));
    f64::from_bits(least.wrapping_add(1))
}

/// Picks the child in which `prefix` falls, and makes `prefix` relative to it.
#[inline]
fn choose(block: &Block, prefix: &mut f64) -> usize {
    // Counting avoids a branch that could never be predicted.
    let mut before = [0.0; FAN_OUT];
    let mut child = 0;
    for index in 1..FAN_OUT {
        before[index] = before[index - 1] + block[index - 1];
        child += usize::from(before[index] <= *prefix);
    }
    // Rounding can carry a prefix past the last child that has any mass.
    while child > 0 && block[child] == 0.0 {
        child -= 1;
    }
    *prefix -= before[child];
    child
}

#[cfg(test)]
mod tests {
    use tolman_spaces::Rng;

    use super::SumTree;

    fn tree(masses: &[f64]) -> SumTree {
        let mut tree = SumTree::new(masses.len());
        tree.set_all(masses.iter().copied().enumerate());
        tree
    }

    fn find<const N: usize>(tree: &SumTree, mut prefixes: [f64; N]) -> [usize; N] {
        let mut leaves = [0; N];
        tree.find(&mut prefixes, &mut leaves);
        leaves
    }

    #[test]
    fn the_total_does_not_drift() {
        let mut tree = SumTree::new(1000);
        let mut rng = Rng::new(0);
        tree.set_all((0..1_000_000).map(|_| (rng.below(1000), 10f64.powf(rng.uniform(-6.0, 6.0)))));
        (0..1000).for_each(|leaf| tree.set(leaf, 1.0));
        assert_eq!((tree.total(), tree.least()), (1000.0, 1.0));
    }

    #[test]
    fn zero_mass_is_never_found() {
        assert_eq!(find(&tree(&[0.0, 1.0, 0.0, 0.0]), [0.0, 1.0]), [1, 1]);
        let mut masses = [0.0; 600];
        (masses[70], masses[300]) = (0.1, 0.2);
        assert_eq!(find(&tree(&masses), [0.0, 0.1, 0.1 + 0.2, 9.0]), [70, 300, 300, 300]);
    }

    #[test]
    fn any_capacity_works() {
        assert_eq!(find(&tree(&[1.0; 3]), [0.5, 1.0, 2.5]), [0, 1, 2]);
        for leaves in [1, 7, 8, 9, 63, 64, 65, 512, 513] {
            let tree = tree(&vec![1.0; leaves]);
            assert_eq!(tree.total(), leaves as f64);
            assert!((0..leaves).all(|leaf| find(&tree, [leaf as f64 + 0.5]) == [leaf]));
        }
    }

    #[test]
    fn the_least_mass_skips_zeros_and_can_rise() {
        let mut tree = SumTree::new(100);
        tree.set_all([(3, 2.0), (90, 0.5)].into_iter());
        assert_eq!(tree.least(), 0.5);
        tree.set(90, 0.0);
        assert_eq!(tree.least(), 2.0);
    }
}
