import java.nio.ByteBuffer;
import java.security.GeneralSecurityException;
import java.util.List;
import javax.crypto.Cipher;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.SecretKeySpec;

/** The JVM's own AES-256-GCM, as a baseline for the benchmarks. */
final class Baseline {
    private static long counter;

    private Baseline() {}

    /** The seconds that one seal and one open take. */
    static List<Double> jce(String size, String count) throws GeneralSecurityException {
        Cipher cipher = Cipher.getInstance("AES/GCM/NoPadding");
        SecretKeySpec key = new SecretKeySpec(new byte[32], "AES");
        byte[] plain = new byte[Integer.parseInt(size)];
        byte[] sealed = new byte[plain.length + 16];
        long start = System.nanoTime();
        for (int i = 0; i < Integer.parseInt(count); i++) {
            GCMParameterSpec nonce = new GCMParameterSpec(128, ByteBuffer.allocate(12).putLong(++counter).array());
            cipher.init(Cipher.ENCRYPT_MODE, key, nonce);
            cipher.doFinal(plain, 0, plain.length, sealed);
            cipher.init(Cipher.DECRYPT_MODE, key, nonce);
            cipher.doFinal(sealed, 0, sealed.length, plain);
        }
        return List.of((System.nanoTime() - start) / 1e9 / Integer.parseInt(count));
    }
}
